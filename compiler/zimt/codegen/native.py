"""Machine code from LLVM IR."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from zimt.codegen.llvm import print_module
from zimt.kernel.ir import Module
from zimt.kernel.target import Target, cpu_target


@cache
def _machine(architecture: str, features: tuple[str, ...]) -> Any:
    """The baseline CPU plus the features, so that the code needs no others."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if architecture != cpu_target().architecture:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    baseline, added = "x86-64" if architecture == "x86_64" else "generic", ",".join(f"+{name}" for name in features)
    family = llvm.Target.from_triple(f"{architecture}-unknown-linux-gnu")
    return family.create_target_machine(baseline, added, opt=2, reloc="pic", codemodel="small")


@contextmanager
def _parsed(module: Module, target: Target) -> Iterator[Any]:
    # Kernel IR arrives vectorised and hoisted, so LLVM's mid-level passes are skipped.
    text = print_module(module, target, llvm.get_host_cpu_name() if target.name == "native" else "generic")
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        parsed.verify()
        _switch_passes_off(True)
        try:
            yield parsed
        finally:
            _switch_passes_off(False)  # the switches belong to the process, which may hold other users of LLVM


def _switch_passes_off(off: bool) -> None:
    """These take a third of the time, and gain nothing on kernels that are scheduled already."""
    for switch in ("disable-lsr", "disable-post-ra", "disable-tail-duplicate", "disable-early-taildup"):
        llvm.set_option("zimt", f"-{switch}={int(off)}")


def assembly(module: Module, target: Target) -> str:
    with _parsed(module, target) as parsed:
        return str(_machine(target.architecture, target.features).emit_assembly(parsed))


def object_code(module: Module, target: Target) -> bytes:
    with _parsed(module, target) as parsed:
        return bytes(_machine(target.architecture, target.features).emit_object(parsed))
