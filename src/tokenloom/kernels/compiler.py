"""Turn a kernel into an object file whose one symbol, `entry`, takes a pointer to its arguments."""

from collections.abc import Iterator
from importlib import import_module
from itertools import count
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tokenloom.kernels.language import INT, OPTIONS, Buffer
from tokenloom.kernels.loader import Shape


def compile_object(name: str, shape: Shape, machine: Any) -> bytes:
    module_name, _, function_name = name.rpartition(".")
    function = getattr(import_module(f"tokenloom.kernels.{module_name}"), function_name)
    arguments = _numba_type(shape)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = (builder.load(cgutils.gep(builder, values[0], index)) for index in count())
        return _rebuild(context, builder, arguments, words)

    unpack = intrinsic(lambda context, words: (arguments(words), generate))
    entry = numba.cfunc(types.int64(types.CPointer(types.int64)), **OPTIONS)(lambda words: function(*unpack(words)))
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


def _numba_type(shape: Shape) -> Any:
    if isinstance(shape, tuple):
        return types.BaseTuple.from_types([_numba_type(member) for member in shape[1:]], shape[0])
    return types.int64 if isinstance(shape, str) else Buffer(numba.from_dtype(shape))


def _rebuild(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The inverse of the loader's flattening."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_rebuild(context, builder, part, words) for part in kind])
    if isinstance(kind, Buffer):
        # In NumPy's ABI, the pointer to an array's data comes right after the object's header.
        field = builder.add(next(words), INT(object.__basicsize__))
        pointer = builder.load(builder.inttoptr(field, cgutils.voidptr_t.as_pointer()))
        return cgutils.pack_struct(builder, [pointer, next(words)])
    return next(words)
