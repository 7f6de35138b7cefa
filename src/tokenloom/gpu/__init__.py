"""Data on a GPU. This module names devices and imports nothing of CUDA until one is used."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from tokenloom.errors import TokenloomError
from tokenloom.ragged import Ragged

# How much text a GPU works on at once: a million threads' worth.
CHUNK_BYTES = 64 << 20


def is_gpu(device: Any) -> bool:
    """Whether `device`, a name or a `torch.device`, is a GPU."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise TokenloomError(f"device is {device!r}. Choose one of: cpu, cuda, or cuda:N for the GPU of that number.")
    return str(device) != "cpu"


def using(device: Any) -> AbstractContextManager[int]:
    """Work on a GPU, whose number this gives, and wait for the results on leaving."""
    from tokenloom.kernels.gpu import memory

    number = str(device).partition(":")[2]
    return memory.using(int(number) if number else None)


def check(device: Any) -> None:
    """Raise now if the device cannot be used."""
    if is_gpu(device):
        with using(device):
            pass


def holds(texts: Any) -> bool:
    """Whether `texts` are values and offsets, of which either is on a GPU."""
    arrays = (getattr(texts, "values", None), texts.offsets) if hasattr(type(texts), "offsets") else ()
    return any(map(is_device_array, arrays))


def is_device_array(array: Any) -> bool:
    # Numba's simulator marks its arrays with the second name only.
    return hasattr(array, "__cuda_array_interface__") or hasattr(array, "__cuda_ndarray__")


def chunks(blocks: Iterable[Ragged], per_text: int = 8) -> Iterator[list[Ragged]]:
    """Group blocks of texts to about CHUNK_BYTES, counting `per_text` more bytes for each text."""
    chunk, size, most = [], 0, CHUNK_BYTES // per_text + 1
    for block in (whole[first : first + most] for whole in blocks for first in range(0, len(whole), most)):
        chunk.append(block)
        size += len(block.values) + per_text * len(block)
        if size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
