"""Choose a GPU, and move arrays to and from it."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError
from numpy.typing import DTypeLike

from tokenloom.errors import TokenloomError, check_index

DeviceArray: TypeAlias = Any  # Numba's DeviceNDArray, which has `__cuda_array_interface__`

_OUT_OF_MEMORY = 2


@contextlib.contextmanager
def using(index: int | None) -> Iterator[int]:
    """Work on this GPU, or on the thread's current one. On leaving, all results are ready for any stream."""
    if not cuda.is_available():
        cause = " ".join(str(cuda.cuda_error() or "its driver or CUDA's compiler library is missing").split())
        raise TokenloomError(
            f'device="cuda" needs an NVIDIA GPU, and none can be used: {cause.rstrip(".: ")}. '
            'Check that `nvidia-smi` shows one, or pass device="cpu".'
        )
    if index is None:
        index = current() if cuda.gpus.current else 0
    check_index("GPU", index, len(cuda.gpus))
    with cuda.gpus[index]:
        yield index
        cuda.default_stream().synchronize()


def current() -> int:
    return int(cuda.gpus.current.id)


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    try:
        return cuda.device_array(shape, dtype)
    except CudaAPIError as error:
        if error.code != _OUT_OF_MEMORY:
            raise
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        raise TokenloomError(
            f"The GPU has no room for {size:,} more bytes. "
            "Give fewer texts in a call, or take their windows a chunk at a time with `window_chunks`."
        ) from None


def upload(value: Any) -> Any:
    """A copy of an array, or of a named tuple of arrays and integers, on the GPU."""
    if isinstance(value, tuple):
        return type(value)(*map(upload, value))
    if not isinstance(value, np.ndarray):
        return value
    array = empty(value.shape, value.dtype)
    array.copy_to_device(np.ascontiguousarray(value))
    return array


def adopt(array: Any) -> DeviceArray:
    """A view of any library's device array, once whatever writes to it has finished."""
    place = getattr(array, "device", None)
    index = getattr(place, "id", getattr(place, "index", None))  # CuPy's name, then torch's
    if isinstance(index, int) and index != current():
        raise TokenloomError(f'The texts are on GPU {index}, not {current()}. Pass device="cuda:{index}".')
    # torch does not say which stream writes a tensor, so all are awaited.
    cuda.synchronize()
    return array if cuda.devicearray.is_cuda_ndarray(array) else cuda.as_cuda_array(array, sync=False).bind(0)
