"""Keep a model's tables in the cache as plain data: nothing there is ever unpickled."""

from typing import Any

import msgspec
import numpy as np

from tokenloom.kernels import tables


def dump_tables(model: Any) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [type(value).__name__, *map(plain, value)]
        return [value.dtype.str, value.tobytes()] if isinstance(value, np.ndarray) else int(value)

    return msgspec.msgpack.encode(plain(model))


def load_tables(data: memoryview) -> Any:
    def rebuilt(value: Any) -> Any:
        if isinstance(value, int):
            return value
        name, *members = value
        if isinstance(members[0], bytes):
            return np.frombuffer(members[0], name)
        return getattr(tables, name)(*map(rebuilt, members))

    return rebuilt(msgspec.msgpack.decode(data))
