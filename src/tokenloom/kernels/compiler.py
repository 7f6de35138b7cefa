"""Turn a kernel into an object file whose one symbol, `entry`, takes its arguments as a `bytes` of words."""

from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain, count
from typing import Any

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tokenloom.kernels.language import INT, OPTIONS, Buffer
from tokenloom.kernels.loader import Shape


def compile_object(name: str, shape: Shape, stored: int, machine: Any) -> bytes:
    """The `bytes` holds the first `stored` words. Any others come as CPython passes a built-in's arguments."""
    module_name, _, function_name = name.rpartition(".")
    function = getattr(import_module(f"tokenloom.kernels.{module_name}"), function_name)
    arguments = numba_type(shape)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        content = builder.inttoptr(builder.add(values[0], INT(bytes.__basicsize__ - 1)), INT.as_pointer())
        places = chain(((content, at) for at in range(stored)), ((values[1], at) for at in count()))
        words = (builder.load(cgutils.gep(builder, *place)) for place in places)
        return rebuild(context, builder, arguments, words, _numpy_buffer)

    unpack = intrinsic(lambda context, words, more: (arguments(words, more), generate))
    entry = numba.cfunc(types.int64(types.int64, types.CPointer(types.int64)), **OPTIONS)(
        lambda words, more: function(*unpack(words, more))
    )
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # With everything else private, LLVM sees that nothing raises and drops Numba's runtime.
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == entry.native_name:
            symbol.name = "entry"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def numba_type(shape: Shape) -> Any:
    if isinstance(shape, tuple):
        return types.BaseTuple.from_types([numba_type(member) for member in shape[1:]], shape[0])
    return types.int64 if isinstance(shape, str) else Buffer(numba.from_dtype(shape))


def rebuild(context: Any, builder: Any, kind: Any, words: Iterator[Any], buffer: Callable[..., Any]) -> Any:
    """The inverse of flattening arguments to words. `buffer` takes those of one array."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [rebuild(context, builder, part, words, buffer) for part in kind])
    return buffer(builder, words) if isinstance(kind, Buffer) else next(words)


def _numpy_buffer(builder: Any, words: Iterator[Any]) -> Any:
    # In NumPy's ABI these follow the object's header: the data, the number of dimensions, their sizes.
    fields = ir.LiteralStructType([cgutils.voidptr_t, ir.IntType(32), INT.as_pointer()]).as_pointer()
    header = builder.load(builder.inttoptr(builder.add(next(words), INT(object.__basicsize__)), fields))
    data, dimensions, sizes = (builder.extract_value(header, index) for index in range(3))
    size = cgutils.alloca_once_value(builder, INT(1))
    with cgutils.for_range(builder, dimensions) as loop:
        builder.store(builder.mul(builder.load(size), builder.load(builder.gep(sizes, [loop.index]))), size)
    return cgutils.pack_struct(builder, [data, builder.load(size)])
