"""What `storage.writing` leaves behind when its process is killed."""

import re
from collections.abc import Iterable
from pathlib import Path

from tokenloom.storage import Location

_SCRAP = re.compile(r"\.(.+)\.[0-9a-f]{12}\.tmp", re.DOTALL)


def remove_scraps(paths: Iterable[Location]) -> None:
    """Remove the unfinished copies of these files, and of no others. A store never has any."""
    local = {path for path in paths if isinstance(path, Path)}
    for folder in {path.parent for path in local}:
        for scrap in folder.glob(".*.tmp"):
            if (match := _SCRAP.fullmatch(scrap.name)) and folder / match[1] in local:
                scrap.unlink(missing_ok=True)
