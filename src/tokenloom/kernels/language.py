"""The dialect of Numba that kernels are written in.

An array is a flat `Buffer`: a pointer and a length, cheap to pass, with no negative indexes.
Reading an integer from one gives an int64 and writing narrows it, so every integer in a kernel is an
int64. Kernels neither allocate nor raise. Under NUMBA_BOUNDSCHECK=1 a stray access aborts the process.
numba-cuda compiles the same dialect for a GPU.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from tokenloom.kernels.loader import checks_bounds

Function = TypeVar("Function", bound=Callable[..., Any])
Array: TypeAlias = Any

OPTIONS = {"_nrt": False, "error_model": "numpy"}
INT = ir.IntType(64)


def compiled(function: Function) -> Function:
    """Let kernels call `function`. It stays plain Python, so any Numba target can compile it."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """As `compiled`, for a function that is too hot to be called."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, forceinline=True, **OPTIONS)(function))


class Buffer(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.item_bytes = getattr(dtype, "bitwidth", 8) // 8
        self.register = dtype if isinstance(dtype, types.Float) else types.int64
        super().__init__(f"Buffer({dtype})")


register_model(Buffer)(
    lambda manager, kind: models.StructModel(manager, kind, [("data", types.voidptr), ("size", types.int64)])
)


def for_gpu(builder: Any) -> bool:
    return bool(builder.module.triple.startswith("nvptx"))


def _alignment(builder: Any, kind: Buffer) -> int:
    """Megatron's index arrays are not aligned. A GPU's are, and it would move an unaligned item byte by byte."""
    return kind.item_bytes if for_gpu(builder) else 1


def byte_size(builder: Any, kind: Buffer, buffer: Any) -> Any:
    return builder.mul(builder.extract_value(buffer, 1), INT(kind.item_bytes))


def address(builder: Any, kind: Buffer, buffer: Any, index: Any, size: Any) -> Any:
    """A pointer to `size` bytes that start at item `index`."""
    offset = builder.mul(index, INT(kind.item_bytes))
    if checks_bounds():
        negative = builder.icmp_signed("<", builder.or_(offset, size), INT(0))
        beyond = builder.icmp_signed(">", builder.add(offset, size), byte_size(builder, kind, buffer))
        with builder.if_then(builder.or_(negative, beyond), likely=False):
            abort, name = ir.FunctionType(ir.VoidType(), []), "llvm.trap" if for_gpu(builder) else "abort"
            builder.call(cgutils.get_or_insert_function(builder.module, abort, name), [])
    return builder.gep(builder.extract_value(buffer, 0), [offset], inbounds=True)


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    pointer = address(builder, kind, values[0], index, INT(kind.item_bytes))
    return builder.bitcast(pointer, context.get_data_type(kind.dtype).as_pointer())


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    pointer = _item(context, builder, signature, values)
    item = context.unpack_value(builder, kind.dtype, pointer, _alignment(builder, kind))
    return context.cast(builder, item, kind.dtype, kind.register)


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    item = context.cast(builder, values[2], signature.args[2], kind.dtype)
    context.pack_value(builder, kind.dtype, item, _item(context, builder, signature, values), _alignment(builder, kind))
    return context.get_dummy_value()


def _on_buffers(result: Callable[[Buffer], Any], buffer: Any) -> Any:
    return result(buffer) if isinstance(buffer, Buffer) else None


type_callable(len)(lambda _: lambda buffer: _on_buffers(lambda kind: types.int64, buffer))
type_callable(operator.getitem)(lambda _: lambda buffer, i: _on_buffers(lambda kind: kind.register, buffer))
type_callable(operator.setitem)(lambda _: lambda buffer, i, item: _on_buffers(lambda kind: types.none, buffer))
lower_builtin(len, Buffer)(lambda context, builder, signature, values: builder.extract_value(values[0], 1))
lower_builtin(operator.getitem, Buffer, types.Integer)(_get)
lower_builtin(operator.setitem, Buffer, types.Integer, types.Any)(_set)
