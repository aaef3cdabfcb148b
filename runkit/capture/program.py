"""Kernels as one function in machine code, compiled by the LLVM that comes with Numba."""

import ctypes
from collections import defaultdict
from functools import cache, lru_cache, partial

import llvmlite.binding as llvm
import numpy as np

from runkit.capture.cache import cached
from runkit.capture.loops import write_kernel
from runkit.capture.schedule import Buffer, Kernel

CACHE_LINE = 64

# Adam's means of weights that get no gradient decay below 1e-38, where many x86 processors slow down a hundredfold.
FLUSH_TINY_NUMBERS = """
%saved = alloca i32
%wanted = alloca i32
call void @llvm.x86.sse.stmxcsr(ptr %saved)
%flags = load i32, ptr %saved
%flushing = or i32 %flags, u0x8040
store i32 %flushing, ptr %wanted
call void @llvm.x86.sse.ldmxcsr(ptr %wanted)
"""
RESTORE_FLAGS = "call void @llvm.x86.sse.ldmxcsr(ptr %saved)"


class Program:
    """`run()` executes the kernels in order."""

    def __init__(self, kernels: list[Kernel]) -> None:
        written = [write_kernel(kernel, 64 if _features().get("avx512f") else 16) for kernel in kernels]
        self.memory = _allocate([buffers for _, buffers in written])
        self.addresses = np.array([array.ctypes.data for array in self.memory.values()], np.uintp)
        self.engine = _load(_module(written, list(self.memory)))
        entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.engine.get_function_address("run"))
        self.run = partial(entry, ctypes.c_void_p(self.addresses.ctypes.data))


def _allocate(uses: list[list[Buffer]]) -> dict[Buffer, np.ndarray]:
    """Memory for every buffer. Scratch is handed on after its last use, while it is still in the processor's cache."""
    last_use = {buffer: i for i, buffers in enumerate(uses) for buffer in buffers}
    memory: dict[Buffer, np.ndarray] = {}
    spare: dict[int, list[np.ndarray]] = defaultdict(list)
    for i, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer.lasting is not None:
                memory[buffer] = buffer.lasting
            elif buffer not in memory:
                memory[buffer] = spare[buffer.size].pop() if spare[buffer.size] else _aligned(buffer.size)
        for buffer in buffers:
            if buffer.lasting is None and last_use[buffer] == i:
                spare[buffer.size].append(memory[buffer])
    return memory


def _aligned(size: int) -> np.ndarray:
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :]


def _module(kernels: list[tuple[str, list[Buffer]]], buffers: list[Buffer]) -> str:
    names: dict[str, str] = {}  # kernels that differ only in their buffers are one function
    slots = {buffer: i for i, buffer in enumerate(buffers)}
    on_x86 = llvm.get_process_triple().startswith("x86_64")
    lines = ["define void @run(ptr %table) {", FLUSH_TINY_NUMBERS * on_x86]
    for i, (text, arguments) in enumerate(kernels):
        for j, buffer in enumerate(arguments):
            lines += [
                f"%s{i}.{j} = getelementptr ptr, ptr %table, i64 {slots[buffer]}",
                f"%p{i}.{j} = load ptr, ptr %s{i}.{j}",
            ]
        name = names.setdefault(text, f"@kernel{len(names)}")
        lines.append(f"call void {name}({', '.join(f'ptr %p{i}.{j}' for j in range(len(arguments)))})")
    lines += [
        RESTORE_FLAGS * on_x86,
        "ret void",
        "}",
        *(f"define internal void {name}{text}" for text, name in names.items()),
    ]
    return "\n".join([*lines, 'attributes #0 = { noinline nounwind "prefer-vector-width"="512" }'])


@lru_cache(maxsize=64)
def _load(text: str) -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor, features = llvm.get_host_cpu_name(), _features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(processor, features, opt=2, jit=True)

    def compile_text() -> bytes:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()  # variables to registers; the loops are written as they should run
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return bytes(machine.emit_object(module))

    code = cached(f"{llvm.llvm_version_info} {target.triple} {processor} {features} {text}", compile_text)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


@cache
def _features() -> llvm.FeatureMap:
    try:
        return llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the processor's name
        return llvm.FeatureMap()
