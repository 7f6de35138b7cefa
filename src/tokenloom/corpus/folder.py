"""The output folder while a build owns it.

Shards are written inside a hidden folder and moved out whole, each followed by a receipt. What the folder
held before stays until the first new documents are ready. The manifest comes last, so a folder without one
is never a corpus.
"""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from tokenloom import sealed
from tokenloom.corpus import manifest
from tokenloom.corpus.manifest import Manifest, Settings, Shard
from tokenloom.errors import InputError, TokenloomError
from tokenloom.storage import digest_file, sync, write_atomically

UNFINISHED, LOCK = ".tokenloom-unfinished", ".tokenloom.lock"
_JOB, _RECEIPT = "tokenloom-job", "tokenloom-receipt"
_SHARD_FILE = re.compile(rf"shard-\d{{5,}}({'|'.join(map(re.escape, manifest.SUFFIXES))})")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


class Job(Struct, frozen=True):
    settings: Settings
    paths: list[str]


def _is_our_name(name: str) -> bool:
    return bool(_SHARD_FILE.fullmatch(name)) or name in (manifest.NAME, manifest.TOKENIZER_FOLDER)


def _holds_our_work(folder: Path) -> bool:
    described = folder / manifest.NAME
    if described.is_file():
        return sealed.has_format(described, manifest.FORMAT)
    return (folder / UNFINISHED / "job").exists()


def is_corpus_file(path: str) -> bool:
    """Whether some build wrote this file, so that it is never taken for input."""
    folder, name = os.path.split(path)
    if name in _TOKENIZER_FILES:
        folder, name = os.path.split(folder)
    return _is_our_name(name) and _holds_our_work(Path(folder))


def stray_shards(folder: Path, shards: Iterable[Shard]) -> list[Path]:
    """Files that are named like a shard's and belong to none of these."""
    listed = {shard.name + suffix for shard in shards for suffix in shard.files}
    return sorted(path for path in folder.iterdir() if _SHARD_FILE.fullmatch(path.name) and path.name not in listed)


def damaged_files(folder: Path, shard: Shard) -> list[Path]:
    paths = {folder / (shard.name + suffix): digest for suffix, digest in shard.files.items()}
    return [path for path, digest in paths.items() if not path.is_file() or digest_file(path) != digest]


class Folder(contextlib.ExitStack):
    """Holds the folder's lock until it is closed, or the process dies."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.work = path, path / UNFINISHED
        if path.exists() and not path.is_dir():
            raise TokenloomError(f"{path} is a file. Give a folder for the output.")
        path.mkdir(parents=True, exist_ok=True)
        self._job: Job | None = None
        self._kept: list[Shard] = []
        self._waiting: list[Shard] = []
        lock = self.enter_context((path / LOCK).open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise TokenloomError(
                f"Another build is writing to {path}. Wait for it, or choose another folder."
            ) from None
        # Unlocked outright, since a child forked meanwhile shares the descriptor.
        self.callback(fcntl.flock, lock, fcntl.LOCK_UN)
        self.callback(self._remove_scraps)

    def _refuse_strangers(self) -> None:
        strangers = (
            [] if _holds_our_work(self.path) else [path for path in self.path.iterdir() if _is_our_name(path.name)]
        )
        with contextlib.suppress(InputError, FileNotFoundError):
            strangers += stray_shards(self.path, Manifest.read(self.path).shards)
        if strangers:
            raise TokenloomError(
                f"{strangers[0]} was not written by tokenloom, and is in the way. Choose another folder."
            )

    def _remove_scraps(self) -> None:
        """Leave only what a later build can resume from."""
        if not (self.work / "job").exists():
            self.tidy()
        for path in self.work.glob("*"):
            if path.name != "job" and path.suffix != ".receipt":
                path.unlink()

    def earlier_work(self) -> tuple[Manifest | None, Job | None, dict[str, Shard]]:
        """The finished corpus if there is one, the job that last ran here, and the shards that it completed."""
        if (self.path / manifest.NAME).exists() and _holds_our_work(self.path):
            finished = Manifest.read(self.path)
            paths = dict.fromkeys(source.piece.path for shard in finished.shards for source in shard.inputs)
            return (finished, Job(finished.settings, list(paths)), {shard.name: shard for shard in finished.shards})
        shards = {}
        for path in self.work.glob("shard-*.receipt"):
            with contextlib.suppress(InputError):
                shards[path.stem] = sealed.read(path, Shard, _RECEIPT, manifest.VERSION)
        job = sealed.read(self.work / "job", Job, _JOB, manifest.VERSION) if shards else None
        return None, job, shards

    def begin(self, job: Job, kept: list[Shard]) -> None:
        self._refuse_strangers()
        self._job, self._kept = job, kept
        self.work.mkdir(exist_ok=True)

    def _take_over(self) -> None:
        """Leave only the kept shards. A crash at any point in between leaves no receipt that lies."""
        job, self._job = self._job, None
        if job is None:
            return
        for path in set(self.work.glob("*.receipt")) - {self.work / f"{shard.name}.receipt" for shard in self._kept}:
            path.unlink()
        sealed.write(self.work / "job", job, _JOB, manifest.VERSION)
        for shard in self._kept:
            self._write_receipt(shard)
        (self.path / manifest.NAME).unlink(missing_ok=True)
        sync(self.path)
        for path in (*stray_shards(self.path, self._kept), *self.path.glob(f".{manifest.NAME}.*.tmp")):
            path.unlink()

    def commit(self, shard: Shard) -> None:
        self._waiting.append(shard)
        if shard.documents or self._kept or self._job is None:
            self._take_over()
            for ready in self._waiting:
                for suffix in ready.files:
                    (self.work / (ready.name + suffix)).replace(self.path / (ready.name + suffix))
                self._write_receipt(ready)
            self._waiting.clear()

    def _write_receipt(self, shard: Shard) -> None:
        sealed.write(self.work / f"{shard.name}.receipt", shard, _RECEIPT, manifest.VERSION)

    def finish(self, description: Manifest, tokenizer_files: dict[str, bytes]) -> None:
        self._take_over()
        (copy := self.path / manifest.TOKENIZER_FOLDER).mkdir(exist_ok=True)
        for name, data in tokenizer_files.items():
            write_atomically(self.work / name, data)
            (self.work / name).replace(copy / name)
        sync(copy)
        sync(self.path)
        description.write(self.path)
        sync(self.path)
        self.tidy()

    def tidy(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
