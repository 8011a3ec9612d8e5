"""From a front end's graph to machine code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from zimt.driver import cache
from zimt.driver.artifact import ENTRY, Artifact, KernelSummary
from zimt.driver.options import Options
from zimt.driver.weights import Weights
from zimt.graph import Graph
from zimt.graph.printer import dump_graph
from zimt.kernel.expr import Buffer
from zimt.kernel.ir import Module
from zimt.kernel.program import Bucket, Program
from zimt.kernel.target import Target
from zimt.passes.attention import recognize_attention
from zimt.passes.convolutions import optimize_convolutions
from zimt.passes.fuse import fuse, order_to_follow
from zimt.passes.loops import order_loops
from zimt.passes.memory import plan_memory
from zimt.passes.packing import pack_weights
from zimt.passes.sharing import share_equal_kernels
from zimt.passes.siblings import merge_sibling_layers
from zimt.passes.simplify import simplify
from zimt.passes.unrolling import narrow_rows, unroll_tiny_axes
from zimt.schedules.cpu.tiles import panel_width
from zimt.schedules.entry import Tables, lower
from zimt.shapes import Constraints
from zimt_runtime.signature import Port, Signature

GRAPH_PASSES: tuple[Callable[[Graph, Constraints], Graph], ...] = (
    simplify,
    optimize_convolutions,
    recognize_attention,  # after simplify, so that only one spelling is left
    merge_sibling_layers,
    unroll_tiny_axes,  # after attention, which looks for the reductions of its softmax
)


@dataclass(frozen=True)
class Lowered:
    modules: list[Module]
    signature: Signature
    weights: Weights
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


def lower_all(program: Program, entries: Mapping[str, Target]) -> Lowered:
    """An entry function for each target, all on weights that are packed for the first.

    The program is consumed: its weights are released as they are packed.
    """
    program, tables = plan(program, next(iter(entries.values()))), Tables()
    modules = [lower(program, target, name, tables) for name, target in entries.items()]
    signature = Signature(
        tuple(_port(program, buffer) for buffer in program.inputs),
        tuple(_port(program, buffer) for buffer in program.outputs),
        tuple(tables.checks),
        program.constraints.depends_on_data(*(size for buffer in program.outputs for size in buffer.type.shape)),
    )
    weights = Weights.of([buffer.data for buffer in tables.weights if buffer.data is not None])
    return Lowered(modules, signature, weights, _summaries(program))


def build(program: Program, options: Options) -> Artifact:
    lowered = lower_all(program, {ENTRY: options.machine})
    (module,) = lowered.modules
    if options.target == "c":
        from zimt.codegen.c import print_module
        from zimt.codegen.toolchain import shared_library

        code = shared_library(print_module(module, options.machine), options.machine)
    else:
        from zimt.codegen.native import object_code

        code = object_code(module, options.machine)
    return Artifact(lowered.signature, lowered.kernels, code, lowered.weights)


def compile_graph(graph: Graph, options: Options) -> Artifact:
    """Through the disk cache. The example sizes count, since they choose between forms of some kernels."""
    text, constants = dump_graph(graph)
    key = cache.key_for(options, [text, graph.constraints.examples], constants.values())
    artifact = cache.find(key)
    if artifact is None:
        cache.store(key, artifact := build(partition(graph), options))
    return artifact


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
