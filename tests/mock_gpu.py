"""A mock of the CUDA driver, under the real numba-cuda.

numba-cuda compiles each kernel to a cubin for an H100, and its own arrays, contexts and launch code run. Device memory
is the host's, and a launch runs the LLVM IR that the cubin was made from on the CPU, one thread after another.
This shows nothing of NVIDIA's code generation, of real concurrency or of speed.
"""

import contextlib
import ctypes
import random
import re
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver as binding
from llvmlite import binding as llvm
from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv import driver

from tokenloom.kernels import loader

POISON, GUARD = 0xA5, 256
REGISTERS = ("tid.x", "ntid.x", "ctaid.x", "nctaid.x")
# Blocks run in the order given, and their threads last to first.
BLOCK = """
@place = internal global [4 x i32] zeroinitializer
define void @entry(ptr %words, i32 %block, i32 %blocks, i32 %threads) {{
start:
  store i32 %threads, ptr getelementptr (i32, ptr @place, i32 1)
  store i32 %block, ptr getelementptr (i32, ptr @place, i32 2)
  store i32 %blocks, ptr getelementptr (i32, ptr @place, i32 3)
  {loads}
  br label %loop
loop:
  %left = phi i32 [%threads, %start], [%thread, %loop]
  %thread = sub i32 %left, 1
  store i32 %thread, ptr @place
  call void @"{name}"({arguments})
  %done = icmp eq i32 %thread, 0
  br i1 %done, label %end, label %loop
end:
  ret void
}}
"""


class Contexts(threading.local):
    def __init__(self):
        self.stack = []


class MockDriver:
    """Two GPUs. Fresh memory is poisoned, and every copy and launch is checked against what is allocated."""

    def __init__(self):
        self.contexts, self.memory, self.grids = Contexts(), {}, []
        self.room = float("inf")

    def cuDeviceGetCount(self):
        return 2

    def cuCtxGetCurrent(self):
        return binding.CUcontext(self.contexts.stack[-1] if self.contexts.stack else 0)

    def cuCtxGetDevice(self):
        return self.contexts.stack[-1] - 1

    def cuCtxPushCurrent(self, handle):
        self.contexts.stack.append(int(handle))

    def cuCtxPopCurrent(self):
        return binding.CUcontext(self.contexts.stack.pop())

    def cuCtxSynchronize(self, *stream):
        assert self.contexts.stack

    cuStreamSynchronize = cuCtxSynchronize

    def cuMemGetInfo(self):
        return 80 << 30, 80 << 30

    def used(self):
        return sum(len(block) - 2 * GUARD for block, _ in list(self.memory.values()))

    def cuMemAlloc(self, size):
        if self.used() + size > self.room:
            raise driver.CudaAPIError(binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY, "out of memory")
        block = np.full(size + 2 * GUARD, POISON, np.uint8)
        self.memory[block.ctypes.data + GUARD] = block, self.cuCtxGetDevice()
        return binding.CUdeviceptr(block.ctypes.data + GUARD)

    def cuMemFree(self, pointer):
        self.memory.pop(int(pointer))[0][:] = POISON

    def _check(self, pointer, size):
        [gpu] = (
            gpu
            for start, (block, gpu) in list(self.memory.items())
            if start <= pointer and pointer + size <= start + len(block) - 2 * GUARD
        )
        assert gpu == self.cuCtxGetDevice()
        return pointer

    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(self._check(target, size), source, size)

    def cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, self._check(source, size), size)

    def cuMemcpyDtoD(self, target, source, size):
        ctypes.memmove(self._check(target, size), self._check(source, size), size)

    def device(self, index):
        handle = binding.CUcontext(index + 1)
        return SimpleNamespace(
            device_id=index,
            compute_capability=(9, 0),
            name="mock",
            uuid=index,
            context=SimpleNamespace(handle=handle),
            set_current=lambda: int(self.cuCtxGetCurrent()) == int(handle) or self.cuCtxPushCurrent(handle),
        )

    def load(self, library):
        if not hasattr(library, "mock"):
            assert bytes(library.get_cubin().code).startswith(b"\x7fELF")
            library.mock = SimpleNamespace(kernel=_for_this_cpu(library), module=SimpleNamespace(initialized=True))
        return library.mock

    def launch(self, stream, config, kernel, *arguments):
        (blocks, _, _), (threads, _, _) = config.grid, config.block
        words = (ctypes.c_int64 * len(arguments))(*(argument.value for argument in arguments))
        given = [found for found in map(self.memory.get, words) if found]
        assert all(gpu == self.cuCtxGetDevice() for _, gpu in given)
        for block in random.Random(len(self.grids)).sample(range(blocks), blocks):
            kernel(words, block, blocks, threads)
        assert all((block[:GUARD] == POISON).all() and (block[-GUARD:] == POISON).all() for block, _ in given)
        self.grids.append(blocks * threads)


def _for_this_cpu(library):
    jit, machine, name = loader._jit(), loader.target_machine(), library._entry_name
    module, *others = (
        llvm.parse_assembly(
            re.sub(r"(?m)^(target |!nvvm|@\"?llvm\.used).*", "", text.replace("llvm.nvvm.read.ptx.", ""))
        )
        for text in library.llvm_strs
    )
    for other in others:
        module.link_in(other)
    count = len(list(module.get_function(name).arguments))
    loads = (f"%at{n} = getelementptr i64, ptr %words, i32 {n}\n%word{n} = load i64, ptr %at{n}" for n in range(count))
    text = BLOCK.format(name=name, loads="\n".join(loads), arguments=", ".join(f"i64 %word{n}" for n in range(count)))
    text += f'declare void @"{name}"({", ".join(["i64"] * count)})\n'
    for at, register in enumerate(REGISTERS):
        read = f"%value = load i32, ptr getelementptr (i32, ptr @place, i32 {at})"
        text += f"define i32 @sreg.{register}() {{\n{read}\nret i32 %value\n}}\n"
    module.link_in(llvm.parse_assembly(text))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for symbol in module.global_variables:
        symbol.linkage = "internal"
    builder = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(module)).add_current_process()
    linked = builder.export_symbol("entry").link(jit, name)
    # It holds the GIL, since the thread's place is a global.
    function = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int32] * 3)(linked["entry"])
    function.keep_alive = linked
    return function


MOCK = MockDriver()


@contextlib.contextmanager
def installed():
    # The calls stay after leaving, for the arrays that are freed later. Numba just has no driver again.
    vars(driver.driver).update({name: getattr(MOCK, name) for name in dir(MOCK) if name.startswith("cu")})
    driver._logger = driver.make_logger()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver.driver, "initialization_error", None)
        patch.setattr(driver, "ExperimentalDevice", MOCK.device)
        patch.setattr(driver, "_to_core_stream", lambda stream: stream)
        patch.setattr(codegen.CUDACodeLibrary, "get_cufunc", lambda library: MOCK.load(library))
        patch.setattr(dispatcher, "launch", MOCK.launch)
        yield MOCK
