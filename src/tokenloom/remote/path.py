"""`Remote`: the part of `pathlib.Path` that an object store can honour."""

import contextlib
import datetime
import io
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, TypeVar

from tokenloom.errors import StorageError, TokenloomError
from tokenloom.remote.failures import insist
from tokenloom.remote.reader import RangeReader

Result = TypeVar("Result")

# Requests wait on the network, so this many are made at once whatever the number of cores.
CONNECTIONS = 16

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
# Here a folder is only the start of a name, and making one would mean making a bucket.
_FLAT = {*_PACKAGES, "abfss", "hf", "memory", "oss", "oci"}


class Status(NamedTuple):
    st_size: int
    st_mtime_ns: int
    tag: str  # changes whenever the content does; empty if the store has no such thing
    is_dir: bool

    @classmethod
    def of(cls, info: dict[str, Any]) -> "Status":
        def first(*keys: str) -> Any:
            return next((info[key] for key in keys if info.get(key)), "")

        time = first("LastModified", "last_modified", "mtime")
        seconds = time.timestamp() if isinstance(time, datetime.datetime) else time
        # Whole seconds, since a listing may be more precise than the answer about one object.
        nanoseconds = int(seconds) * 10**9 if isinstance(seconds, int | float) else 0
        tag = str(first("ETag", "etag", "blob_id")).strip('"')
        return cls(info.get("size") or 0, nanoseconds, tag, info["type"] == "directory")


@dataclass(frozen=True, order=True)
class Remote:
    """A file or folder at an fsspec address. Every request is retried, and no answer is remembered.

    It is no `os.PathLike`, so that `open` and `Path` refuse it and do not take it for a local name.
    """

    address: str

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> "Remote":
        return Remote(f"{self.address}/{name}")

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> "Remote":
        folder = self.address.rpartition("/")[0]
        return self if folder.endswith(":/") else Remote(folder)

    def with_name(self, name: str) -> "Remote":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Remote":
        return Remote(self.address.removesuffix(self.suffix) + suffix)

    @property
    def _scheme(self) -> str:
        return self.address.partition("://")[0]

    def _ask(self, verb: str, request: Callable[[Any, str], Result], *, fresh: bool = True) -> Result:
        import fsspec

        try:
            fsspec.get_filesystem_class(self._scheme)
        except ImportError as error:
            remedy = f"Run: pip install {_PACKAGES[self._scheme]}" if self._scheme in _PACKAGES else str(error)
            raise TokenloomError(f"{self} needs a package that is not installed. {remedy}") from None
        except ValueError:
            raise TokenloomError(f"{self}: fsspec knows no {self._scheme}://. Try s3://, gs:// or hf://.") from None

        def attempt() -> Result:
            system, path = fsspec.url_to_fs(self.address)
            if fresh:  # clients keep listings, in which another machine's writes would never show
                system.invalidate_cache(path)
            return request(system, path)

        return insist(verb, self.address, attempt)

    def stat(self) -> Status:
        info = self._ask("read", lambda system, path: system.info(path))
        if info["type"] != "directory" and info.get("size") is None:
            raise StorageError(self.address, None, "the server does not tell its size", "Download it first.")
        return Status.of(info)

    def _status(self) -> Status | None:
        with contextlib.suppress(FileNotFoundError):
            return self.stat()
        return None

    def exists(self) -> bool:
        return self._status() is not None

    def is_file(self) -> bool:
        return (status := self._status()) is not None and not status.is_dir

    def is_dir(self) -> bool:
        return (status := self._status()) is not None and status.is_dir

    def listing(self) -> dict[str, Status]:
        """What lies directly in this folder, in name order. A folder that does not exist is empty."""

        def request(system: Any, path: str) -> dict[str, Status]:
            entries = {info["name"].rstrip("/"): info for info in system.ls(path, detail=True)}
            system.invalidate_cache(path)  # which frees the client's copy
            # Consoles mark a folder with an empty object of the folder's own name.
            entries.pop(path.rstrip("/"), None)
            return dict(sorted((posixpath.basename(name), Status.of(info)) for name, info in entries.items()))

        with contextlib.suppress(FileNotFoundError):
            return self._ask("listed", request)
        return {}

    def iterdir(self) -> Iterator["Remote"]:
        return (self / name for name in self.listing())

    def fetch(self, start: int, stop: int) -> bytes:
        """Exactly these bytes, in one request."""
        if start == stop:
            return b""
        data: bytes = self._ask("read", lambda system, path: system.cat_file(path, start=start, end=stop), fresh=False)
        if len(data) != stop - start:
            cause = f"{stop - start:,} bytes were asked for and {len(data):,} came, so it changed or is cut short"
            raise StorageError(self.address, None, cause, "Try again once it is complete.")
        return data

    def open(self, mode: Literal["rb"] = "rb", *, stop: int | None = None) -> BinaryIO:
        """Read as if the file ended at `stop`, which spares asking for its size. `storage.writing` writes."""
        if mode != "rb":
            raise ValueError(f"{self} can be opened only with the mode 'rb'.")
        return io.BufferedReader(RangeReader(self.fetch, self.stat().st_size if stop is None else stop))

    def read_bytes(self) -> bytes:
        return bytes(self._ask("read", lambda system, path: system.cat_file(path)))

    def write_bytes(self, data: bytes) -> None:
        self._ask("written", lambda system, path: system.pipe_file(path, data))

    def upload(self, local: Path) -> None:
        self._ask("written", lambda system, path: system.put_file(str(local), path))

    def unlink(self, missing_ok: bool = False) -> None:
        with contextlib.suppress(*[FileNotFoundError] * missing_ok):
            self._ask("removed", lambda system, path: system.rm_file(path))

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if self._scheme not in _FLAT:
            self._ask("written", lambda system, path: system.makedirs(path, exist_ok=True))

    def rmdir(self) -> None:
        if self._scheme not in _FLAT:
            self._ask("removed", lambda system, path: system.rmdir(path))
