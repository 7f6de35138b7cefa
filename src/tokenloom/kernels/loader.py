"""Call a kernel without importing Numba.

Importing Numba and opening its own cache takes 0.6 s, a third of a 400 MB build. So a kernel is
compiled once to a self-contained object file, and later processes only link that.
"""

import ctypes
import functools
import os
import threading
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from tokenloom.cache import cached, source_digest

# What a kernel is specialised on: `int`, an array's dtype, or a tuple's class and then its members.
Shape = Any

_linking = threading.RLock()
os.register_at_fork(before=_linking.acquire, after_in_parent=_linking.release, after_in_child=_linking.release)


class Kernel:
    """A compiled function, named as "module.function" within this package.

    It takes integers, contiguous arrays (seen as flat) and named tuples of those, and returns an
    integer. It runs without the GIL unless `holds_gil`, which kernels that read Python objects need.
    """

    def __init__(self, name: str, *, holds_gil: bool = False) -> None:
        self._name = name
        prototype = ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE
        self._prototype = prototype(ctypes.c_int64, ctypes.c_char_p)
        self._linked: dict[Shape, tuple[Callable[..., int], object]] = {}

    def __call__(self, *arguments: object) -> int:
        function, words = self._prepare(arguments)
        return function(words)

    def bind(self, *arguments: object) -> Callable[[], int]:
        """Lay out the arguments once, for a kernel that is called many times on the same arrays."""
        function, words = self._prepare(arguments)
        call = functools.partial(function, words)
        call.__dict__["keep_alive"] = arguments
        return call

    def _prepare(self, arguments: tuple[object, ...]) -> tuple[Callable[[bytes], int], bytes]:
        words: list[int] = []
        shape = _flatten(arguments, words)
        linked = self._linked.get(shape)
        if linked is None:
            with _linking:
                if shape not in self._linked:
                    library = _link(self._name, shape)
                    self._linked[shape] = self._prototype(library["entry"]), library
                linked = self._linked[shape]
        return linked[0], array("q", words).tobytes()


def _flatten(members: tuple[Any, ...], words: list[int]) -> Shape:
    shape: list[Shape] = [type(members)]
    for member in members:
        if isinstance(member, np.ndarray):
            if not member.flags.c_contiguous:
                raise TypeError("A kernel takes contiguous arrays.")
            words += id(member), member.size  # asking for the data's address would take a microsecond
            shape.append(member.dtype)
        elif isinstance(member, tuple):
            shape.append(_flatten(member, words))
        else:
            words.append(int(member))
            shape.append("int")
    return tuple(shape)


def _link(name: str, shape: Shape) -> Any:
    from llvmlite import binding as llvm

    def compile_object() -> bytes:
        from tokenloom.kernels import compiler

        return compiler.compile_object(name, shape, target_machine())

    jit = _jit()
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), _host_features(), llvm.llvm_version_info
    key = name, shape, host, checks_bounds(), source_digest("kernels")
    code = bytes(cached("kernels", key, compile_object))
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol("entry")
    return builder.link(jit, os.urandom(8).hex())


def checks_bounds() -> bool:
    return os.environ.get("NUMBA_BOUNDSCHECK") == "1"


def target_machine(triple: str | None = None) -> Any:
    """LLVM's description of this processor, or of a generic one for `triple`."""
    from llvmlite import binding as llvm

    cpu = {} if triple else {"cpu": llvm.get_host_cpu_name(), "features": _host_features()}
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    return target.create_target_machine(opt=3, reloc="pic", codemodel="small", **cpu)


@functools.cache
def _host_features() -> str:
    from llvmlite import binding as llvm

    return str(llvm.get_host_cpu_features().flatten())


@functools.cache
def _jit() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)
