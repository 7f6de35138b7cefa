"""From raw text to the exact batch a language model sees, and back to the line it came from."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tokenloom.corpus.builder import build as build
    from tokenloom.corpus.corpus import Corpus as Corpus
    from tokenloom.corpus.preview import preview as preview
    from tokenloom.editing.editor import edit as edit
    from tokenloom.errors import InputError as InputError
    from tokenloom.errors import TokenloomError as TokenloomError
    from tokenloom.exporting.exporter import export as export
    from tokenloom.inference.contract.server import serve as serve
    from tokenloom.inference.models.model import Model as Model
    from tokenloom.inference.transformer import transform as transform
    from tokenloom.ragged import Ragged as Ragged
    from tokenloom.run.batch import Batch as Batch
    from tokenloom.run.loader import Loader as Loader
    from tokenloom.run.run import Run as Run
    from tokenloom.search.contamination import contamination as contamination
    from tokenloom.search.finder import count as count
    from tokenloom.search.finder import find as find
    from tokenloom.search.finder import next_tokens as next_tokens
    from tokenloom.search.index import build_index as build_index
    from tokenloom.search.lines import find_line as find_line
    from tokenloom.tokenizer.cudf import write_hash_file as write_hash_file
    from tokenloom.tokenizer.tokenizer import Tokenizer as Tokenizer
    from tokenloom.windowing import Windows as Windows
    from tokenloom.windowing import window_chunks as window_chunks
    from tokenloom.windowing import windows as windows

# Names load on first use, so that `tokenloom --help` pays for none of them.
_HOMES = {
    "Batch": "run.batch",
    "Corpus": "corpus.corpus",
    "Loader": "run.loader",
    "Run": "run.run",
    "InputError": "errors",
    "Ragged": "ragged",
    "Tokenizer": "tokenizer.tokenizer",
    "TokenloomError": "errors",
    "Windows": "windowing",
    "build": "corpus.builder",
    "edit": "editing.editor",
    "export": "exporting.exporter",
    "preview": "corpus.preview",
    "Model": "inference.models.model",
    "serve": "inference.contract.server",
    "transform": "inference.transformer",
    "build_index": "search.index",
    "contamination": "search.contamination",
    "count": "search.finder",
    "find": "search.finder",
    "find_line": "search.lines",
    "next_tokens": "search.finder",
    "window_chunks": "windowing",
    "windows": "windowing",
    "write_hash_file": "tokenizer.cudf",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenloom' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"tokenloom.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
