"""Content hashes, and writes that are whole or absent."""

import os
from collections.abc import Iterator
from pathlib import Path

import xxhash

Hasher = xxhash.xxh3_128


def digest(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def read_range(path: str | Path, start: int = 0, stop: int | None = None) -> Iterator[memoryview]:
    """Yield a file's bytes in chunks. Each is valid until the next is asked for."""
    with Path(path).open("rb", buffering=0) as file:
        left = (os.fstat(file.fileno()).st_size if stop is None else stop) - start
        buffer = memoryview(bytearray(max(0, min(left, 4 << 20))))
        file.seek(start)
        while left > 0 and (size := file.readinto(buffer[:left])):
            left -= size
            yield buffer[:size]


def digest_file(path: str | Path) -> str:
    hasher = Hasher()
    for chunk in read_range(path):
        hasher.update(chunk)
    return hasher.hexdigest()


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        temporary.write_bytes(data)
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
