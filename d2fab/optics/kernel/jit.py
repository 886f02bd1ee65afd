"""Compiles the kernel for this processor, and keeps the machine code in the user's cache folder."""

import contextlib
import ctypes
import hashlib
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import platformdirs
from llvmlite import ir

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.loading import CannotCompile
from d2fab.optics.maxwell import recurrence

_DIGEST_BYTES = hashlib.sha256().digest_size

Emit = Callable[..., ir.Module]  # writes a kernel, given a layout and its options


class _Host(NamedTuple):
    triple: str
    cpu: str
    features: str


@cache
def _host() -> _Host:
    """Start LLVM, and return what it knows of this computer."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()  # some systems forbid memory that is written and then run
    return _Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError) as error:  # what llvmlite raises
        raise CannotCompile(str(error).strip().partition("\n")[0]) from error


@_compiling()
def native_lanes() -> int:
    """Return how many floats one of this processor's vector registers holds."""
    features = _host().features.split(",")
    if "+avx512f" in features:
        return 16
    if "+avx" in features:
        return 8
    return 4


class Program:
    """The compiled functions of `emit(layout, *options)`, by name.

    They can run in several threads at once, because ctypes releases the interpreter lock.

    Raises:
        CannotCompile: LLVM cannot make or run code on this computer.
    """

    @_compiling()
    def __init__(self, emit: Emit, layout: Layout, *options: bool) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(_machine_code(emit, layout, options)))
        self._engine.finalize_object()

    def __getitem__(self, name: str) -> Callable[..., None]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: int) -> None:
        """Call a function, whose every argument is a 64-bit integer or an address."""
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))
        signature(self._engine.get_function_address(name))(*arguments)


load_program = cache(Program)


def _target_machine() -> llvm.TargetMachine:
    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=3, jit=True)


def _compile(source: ir.Module) -> bytes:
    machine = _target_machine()
    source.triple = machine.triple
    source.data_layout = str(machine.target_data)
    module = llvm.parse_assembly(str(source))
    module.verify()
    # The code is already unrolled and vectorised; it only needs its index arithmetic tidied.
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _machine_code(emit: Emit, layout: Layout, options: tuple[bool, ...]) -> bytes:
    """Return a kernel's object code, from the cache if it is there.

    An entry starts with its own checksum, so that a damaged one is compiled again and never run.
    """
    path = _cache_path(layout, (emit.__name__, options))
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        code = entry[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == entry[:_DIGEST_BYTES]:
            return code
    code = _compile(emit(layout, *options))
    with contextlib.suppress(OSError):  # a read-only home costs only the time to compile
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def _cache_path(layout: Layout, program: object) -> Path:
    """Name an entry after all that its code depends on, which includes the source of this package."""
    key = hashlib.sha256(repr((layout, program, _host(), llvmlite.__version__)).encode())
    for source in [*sorted(Path(__file__).parent.glob("*.py")), Path(recurrence.__file__)]:
        key.update(source.read_bytes())
    folder = Path(os.environ.get("D2FAB_KERNELS") or platformdirs.user_cache_path("d2fab") / "kernels")
    return folder / f"{layout.rows}x{layout.cols}-{key.hexdigest()[:20]}.bin"
