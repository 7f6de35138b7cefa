"""TokenSmith's `DatasetManager`, with no GPT-NeoX and no write access to the data."""

from tokenloom.interop.tokensmith.manager import DatasetManager

__all__ = ["DatasetManager"]
