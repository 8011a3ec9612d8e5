"""From a front end's graph to loaded machine code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from zimt.codegen.native import LoadedCode, object_code
from zimt.driver.options import Options
from zimt.graph import Graph
from zimt.kernel.expr import Buffer
from zimt.kernel.program import Bucket, Program
from zimt.kernel.target import Target
from zimt.passes.attention import recognize_attention
from zimt.passes.fuse import fuse, order_to_follow
from zimt.passes.loops import order_loops
from zimt.passes.memory import plan_memory
from zimt.passes.packing import pack_weights
from zimt.passes.sharing import share_equal_kernels
from zimt.passes.siblings import merge_sibling_layers
from zimt.passes.simplify import simplify
from zimt.passes.unrolling import narrow_rows, unroll_tiny_axes
from zimt.schedules.cpu.tiles import panel_width
from zimt.schedules.entry import ENTRY, lower
from zimt.shapes import Constraints
from zimt_runtime.executable import Executable
from zimt_runtime.signature import Port, Signature

GRAPH_PASSES: tuple[Callable[[Graph, Constraints], Graph], ...] = (
    simplify,
    recognize_attention,  # after simplify, so that only one spelling is left
    merge_sibling_layers,
    unroll_tiny_axes,  # after attention, which looks for the reductions of its softmax
)


@dataclass(frozen=True)
class KernelSummary:
    schedule: str
    loops: str
    launches: int
    ops: tuple[str, ...]


@dataclass(frozen=True)
class Compiled:
    executable: Executable
    kernels: list[KernelSummary]


def _optimize(graph: Graph, known: Constraints) -> Graph:
    for graph_pass in GRAPH_PASSES:
        graph = graph_pass(graph, known)
    return graph


def partition(graph: Graph) -> Program:
    order = order_to_follow(graph)
    program = fuse(_optimize(graph, graph.constraints), order)
    if sizes := narrow_rows(graph):
        known = graph.constraints.copy()
        for (position, axis), size in sizes.items():
            known.require(graph.inputs[position].shape[axis], "==", size, "the rows have another length")
        program.bucket = Bucket(sizes, fuse(_optimize(graph, known), order))
    return program


def plan(program: Program, target: Target) -> Program:
    program_passes = (
        order_loops,
        partial(pack_weights, panel_width=partial(panel_width, target)),  # once rows and columns are told apart
        share_equal_kernels,  # before lowering: repeated layers are lowered once
        plan_memory,
    )
    for program_pass in program_passes:
        program = program_pass(program)
    return program


def build(program: Program, options: Options) -> Compiled:
    """The program is consumed: its weights are released as they are packed."""
    program = plan(program, options.machine)
    lowered = lower(program, options.machine)
    code: Any
    if options.target == "c":
        from zimt.codegen.c import print_module
        from zimt.codegen.toolchain import shared_library
        from zimt_runtime.library import SharedLibrary

        code = SharedLibrary(shared_library(print_module(lowered.module, options.machine), options.machine))
        code.address = code.address(ENTRY)
    else:
        code = LoadedCode(object_code(lowered.module, options.machine), ENTRY)
    signature = Signature(
        tuple(_port(program, buffer) for buffer in program.inputs),
        tuple(_port(program, buffer) for buffer in program.outputs),
        tuple(lowered.checks),
        program.constraints.depends_on_data(*(size for buffer in program.outputs for size in buffer.type.shape)),
    )
    return Compiled(Executable(code.address, signature, lowered.weights, options.threads, code), _summaries(program))


def _port(program: Program, buffer: Buffer) -> Port:
    type = buffer.type
    order, dense = program.layouts.get(buffer) or (tuple(range(type.rank)), type.rank)
    return Port(buffer.name, type.dtype, tuple(map(str, type.shape)), order, dense, buffer in program.written)


def _summaries(program: Program) -> list[KernelSummary]:
    return [
        KernelSummary(
            kernel.style.value,
            f"[{', '.join(str(axis.extent) for axis in kernel.axes if axis.extent != 1)}]",
            len(launches),
            tuple(dict.fromkeys(launches[0].sources)),
        )
        for kernel, launches in program.kernels.items()
    ]
