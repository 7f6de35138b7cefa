"""Run a function once for each item, on the GPU or in Numba's simulator."""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils
from numba.cuda.extending import intrinsic

from tokenloom.kernels.compiler import numba_type, rebuild
from tokenloom.kernels.language import inlined
from tokenloom.kernels.loader import Shape

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
THREADS = 256
# Numba warns of any smaller grid. A block with no item costs next to nothing.
_LEAST_BLOCKS = 128
_GLOBAL_MEMORY = ir.IntType(8).as_pointer(1)


class DeviceKernel:
    """`kernel(items, *arguments)` starts `function(item, *arguments)` for each item, and does not wait.

    The arguments are integers, contiguous device arrays (seen as flat) and named tuples of those.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = inlined(function)
        self.compiled: dict[Shape, Any] = {}

    def __call__(self, items: int, *arguments: object) -> None:
        if not items:
            return
        if SIMULATED:
            cuda.jit(_simulate)[2, 2](self.function, items, _plain(arguments))
            return
        words: list[int] = []
        shape = _flatten(arguments, words)
        if shape not in self.compiled:
            signature = types.void(types.int64, types.UniTuple(types.int64, len(words)))
            self.compiled[shape] = cuda.jit(signature)(_entry(self.function, shape))
        self.compiled[shape][max(_LEAST_BLOCKS, -(-items // THREADS)), THREADS](items, tuple(words))


def _entry(function: Callable[..., None], shape: Shape) -> Callable[[int, Any], None]:
    arguments = numba_type(shape)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return rebuild(context, builder, arguments, iter(cgutils.unpack_tuple(builder, values[0])), _buffer)

    unpack = intrinsic(lambda context, words: (arguments(words), generate))

    def entry(items: int, words: Any) -> None:
        item = cuda.grid(1)
        if item < items:
            function(item, *unpack(words))

    entry.__name__ = entry.__qualname__ = function.__name__  # what a profiler shows
    return entry


def _flatten(members: tuple[Any, ...], words: list[int]) -> Shape:
    """An array becomes two words, where Numba's own arrays take seven and allow negative indexes."""
    shape: list[Shape] = [type(members)]
    for member in members:
        if isinstance(member, tuple):
            shape.append(_flatten(member, words))
        elif cuda.devicearray.is_cuda_ndarray(member):
            words += member.__cuda_array_interface__["data"][0], member.size
            shape.append(member.dtype)
        else:
            words.append(int(member))
            shape.append("int")
    return tuple(shape)


def _buffer(builder: Any, words: Iterator[Any]) -> Any:
    # Told where an array lies, the compiler uses global loads in place of generic ones.
    data = builder.addrspacecast(builder.inttoptr(next(words), _GLOBAL_MEMORY), cgutils.voidptr_t)
    return cgutils.pack_struct(builder, [data, next(words)])


def _simulate(function: Callable[..., None], items: int, arguments: tuple[Any, ...]) -> None:
    """Each simulated thread is a real one, so a few share the items."""
    for item in range(cuda.grid(1), items, cuda.gridsize(1)):
        function(item, *arguments)


def _plain(value: Any) -> Any:
    """A memoryview gives Python's integers, where NumPy's would overflow at the width of their array."""
    if isinstance(value, tuple):
        members = map(_plain, value)
        return tuple(members) if type(value) is tuple else type(value)(*members)
    return value.reshape(-1).data if cuda.devicearray.is_cuda_ndarray(value) else int(value)
