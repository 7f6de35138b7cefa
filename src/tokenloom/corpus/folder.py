"""The output folder while a build owns it.

Shards are written inside `unfinished/` and moved out whole, each followed by a receipt. The manifest
comes last, so a folder without one is never a corpus.
"""

import contextlib
import fcntl
import re
import shutil
from pathlib import Path

from msgspec import Struct

from tokenloom import sealed
from tokenloom.corpus import manifest
from tokenloom.corpus.manifest import Manifest, Settings, Shard
from tokenloom.errors import InputError, TokenloomError
from tokenloom.storage import digest_file, sync, write_atomically

UNFINISHED, LOCK = "unfinished", ".tokenloom.lock"
_JOB, _RECEIPT = "tokenloom-job", "tokenloom-receipt"
_SHARD_FILE = re.compile(rf"shard-\d{{5,}}({'|'.join(map(re.escape, manifest.SUFFIXES))})")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


class Job(Struct, frozen=True):
    settings: Settings
    paths: list[str]


def is_ours(folder: Path, path: str) -> bool:
    """Whether a build into `folder`, which must be absolute, could have written `path`."""
    name = path.removeprefix(f"{folder}/")
    return bool(
        _SHARD_FILE.fullmatch(name)
        or name.startswith(f"{UNFINISHED}/")
        or name in (manifest.NAME, *(f"{manifest.TOKENIZER_FOLDER}/{file}" for file in _TOKENIZER_FILES))
    )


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
        self._refuse_strangers()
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

    def _refuse_strangers(self) -> None:
        """The lock file comes before all else that a build writes, so without it or a manifest nothing is ours."""
        names = [entry.name for entry in self.path.iterdir()]
        described = manifest.NAME in names and manifest.FORMAT.encode() in (self.path / manifest.NAME).read_bytes()
        taken = [
            n for n in names if _SHARD_FILE.fullmatch(n) or n in (manifest.NAME, manifest.TOKENIZER_FOLDER, UNFINISHED)
        ]
        if taken and not described and not (self.path / LOCK).exists():
            raise TokenloomError(
                f"{self.path / taken[0]} was not written by tokenloom, and is in the way. Choose another folder."
            )

    def earlier_work(self) -> tuple[Manifest | None, Job | None, dict[str, Shard]]:
        """The finished corpus if there is one, the job that last ran here, and the shards that it completed."""
        if (self.path / manifest.NAME).exists():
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
        """Leave only the `kept` shards. A crash at any point in between leaves no receipt that lies."""
        self.work.mkdir(exist_ok=True)
        receipts = {f"{shard.name}.receipt" for shard in kept}
        for path in self.work.iterdir():
            if path.name not in receipts | {"job"}:
                path.unlink()
        sealed.write(self.work / "job", job, _JOB, manifest.VERSION)
        for shard in kept:
            self._write_receipt(shard)
        (self.path / manifest.NAME).unlink(missing_ok=True)
        sync(self.path)
        files = {shard.name + suffix for shard in kept for suffix in shard.files}
        for path in self.path.iterdir():
            if (_SHARD_FILE.fullmatch(path.name) and path.name not in files) or path.match(f".{manifest.NAME}.*.tmp"):
                path.unlink()

    def commit(self, shard: Shard) -> None:
        for suffix in shard.files:
            (self.work / (shard.name + suffix)).replace(self.path / (shard.name + suffix))
        self._write_receipt(shard)

    def _write_receipt(self, shard: Shard) -> None:
        sealed.write(self.work / f"{shard.name}.receipt", shard, _RECEIPT, manifest.VERSION)

    def finish(self, description: Manifest, tokenizer_files: dict[str, bytes]) -> None:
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
