"""A seekable file over ranged requests."""

import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_FIRST_BYTES, _MOST_BYTES, _AHEAD = 64 << 10, 8 << 20, 4


class RangeReader(io.RawIOBase):
    """Requests start small and grow while reading goes straight on. At full size, several are made ahead.

    So a footer or a first line costs little, and a scan is not held to the speed of one connection.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._position, self._step = 0, _FIRST_BYTES
        self._start, self._held = -1, b""
        self._ahead: dict[int, Future[bytes]] = {}
        self._pool = ThreadPoolExecutor(_AHEAD, thread_name_prefix="tokenloom")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._start < len(self._held):
            self._load(len(buffer))
        data = memoryview(self._held)[self._position - self._start :][: len(buffer)]
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _load(self, wanted: int) -> None:
        start = self._position
        goes_on = start == self._start + len(self._held)
        self._step = min(max(4 * self._step if goes_on else _FIRST_BYTES, wanted), _MOST_BYTES)
        if goes_on and self._step == _MOST_BYTES:
            starts = range(start, self._size, _MOST_BYTES)[:_AHEAD]
            self._ahead = {at: self._ahead.get(at) or self._pool.submit(self._request, at, self._step) for at in starts}
        coming = self._ahead.pop(start, None)
        self._start, self._held = start, coming.result() if coming else self._request(start, self._step)

    def _request(self, start: int, size: int) -> bytes:
        return self._fetch(start, min(start + size, self._size))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        super().close()
