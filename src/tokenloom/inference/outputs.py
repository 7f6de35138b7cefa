"""Where each input's results go, and whether they are there already."""

import contextlib
import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tokenloom import sealed
from tokenloom.errors import InputError, TokenloomError
from tokenloom.storage import digest, digest_file

SUFFIX = ".out"
RECEIPTS = ".tokenloom-receipts"
_FORMAT, _VERSION = "tokenloom-results", 1


class Receipt(Struct, frozen=True):
    """Written just before the results take their name. It vouches only for results with its digest."""

    job: str
    input: str
    input_digest: str
    output_digest: str
    records: int
    errors: int


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def common_folder(names: list[str]) -> str:
    """The folder that the names of outputs are relative to: the deepest that holds all that was named."""

    def folder(name: str) -> str:
        path = Path(os.path.abspath(os.path.expanduser(name)))
        if path.exists():
            return str(path if path.is_dir() else path.parent)
        return str(Path(*takewhile(lambda part: not glob.has_magic(part), path.parent.parts)))

    return os.path.commonpath(list(map(folder, names)))


@dataclass
class Output:
    """One input file's results."""

    input: str
    folder: Path
    name: str
    job: str

    @property
    def path(self) -> Path:
        return self.folder / (self.name + SUFFIX)

    @property
    def _receipt(self) -> Path:
        return self.folder / RECEIPTS / digest(os.fsencode(self.name))

    def finished(self, overwrite: bool) -> Receipt | None:
        """The receipt, if this job made these results from the input as it is now. Other work's results are refused."""
        if not self.path.exists():
            return None
        try:
            receipt = sealed.read(self._receipt, Receipt, _FORMAT, _VERSION)
        except (FileNotFoundError, InputError):
            cause = "was not written by `tokenloom transform`"
        else:
            same_input = receipt.input_digest == digest_file(self.input)
            if receipt.job != self.job:
                cause = "came from another model or other options"
            elif receipt.input != self.input and not same_input:
                cause = f"holds the results for {receipt.input}"
            else:
                return receipt if same_input and receipt.output_digest == digest_file(self.path) else None
        if overwrite:
            return None
        raise TokenloomError(f"{self.path} {cause}. Pass --overwrite to replace it, or choose another folder.")

    def vouch(self, receipt: Receipt) -> None:
        self._receipt.parent.mkdir(exist_ok=True)
        sealed.write(self._receipt, receipt, _FORMAT, _VERSION)
