"""From a front end's graph to machine code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from zimt.driver import cache
from zimt.driver.artifact import ENTRY, Artifact, KernelSummary
from zimt.driver.options import HALF_PRECISIONS, Options
from zimt.driver.residency import LARGE_WEIGHT_BYTES, release_weights, unmap_compiler_pages
from zimt.driver.weights import Weights
from zimt.graph import Graph
from zimt.graph.printer import dump_graph
from zimt.kernel.expr import Buffer
from zimt.kernel.ir import Module
from zimt.kernel.program import Bucket, Program
from zimt.kernel.target import Target, cpu_target
from zimt.passes.attention import recognize_attention
from zimt.passes.convolutions import optimize_convolutions
from zimt.passes.fuse import fuse, order_to_follow
from zimt.passes.loops import order_loops
from zimt.passes.memory import plan_memory
from zimt.passes.narrowing import narrow_weights
from zimt.passes.packing import pack_weights
from zimt.passes.precision import mixed_precision, sign_bytes
from zimt.passes.sharing import share_equal_kernels
from zimt.passes.siblings import merge_sibling_layers
from zimt.passes.simplify import simplify
from zimt.passes.ties import find_ties
from zimt.passes.unrolling import narrow_rows, spell_out_integer_products, unroll_tiny_axes
from zimt.schedules.cpu import SCHEDULES as CPU_SCHEDULES
from zimt.schedules.cpu.tiles import panel_width
from zimt.schedules.entry import Backend, Tables, lower
from zimt.shapes import Constraints
from zimt.shapes.dtypes import DType
from zimt_runtime.signature import Array, Port, Signature

if TYPE_CHECKING:
    from zimt.schedules.gpu.host import Gpu

GraphPass = Callable[[Graph, Constraints], Graph]


@dataclass(frozen=True)
class Lowered:
    modules: list[Module]
    signature: Signature
    kernels: list[KernelSummary]
    gpu: "Gpu | None"
    _arrays: list[Array]
    _fills: list[Callable[[], None]]

    @cached_property
    def weights(self) -> Weights:
        """Best asked for after code generation, so that the two never take memory at once."""
        is_large = sum(array.nbytes for array in self._arrays) >= LARGE_WEIGHT_BYTES
        if is_large:
            unmap_compiler_pages()
        weights = Weights.of(self._arrays)
        while self._fills:
            if is_large:
                release_weights()
            self._fills.pop()()
        return weights


def graph_passes(cpu: Target | None, half: DType | None) -> list[GraphPass]:
    """Without a CPU, they are for a GPU."""
    passes: tuple[GraphPass | None, ...] = (
        spell_out_integer_products if cpu else None,
        simplify,
        partial(optimize_convolutions, in_halves=half is not None),
        recognize_attention,  # after simplify, so that only one spelling is left
        merge_sibling_layers,
        unroll_tiny_axes,  # after attention, which looks for the reductions of its softmax
        None if half is None else mixed_precision(half, cpu),  # late: the others know only plain products
        sign_bytes if cpu and not cpu.x86 else None,
    )
    return list(filter(None, passes))


def _optimize(graph: Graph, known: Constraints, passes: list[GraphPass]) -> Graph:
    for graph_pass in passes:
        graph = graph_pass(graph, known)
    return graph


def partition(
    graph: Graph, on_gpu: bool = False, own_inputs: int = 0, precision: str | None = None, cpu: Target | None = None
) -> Program:
    """A state may keep any of the first `own_inputs`. `cpu` is the best that will run it, and by default this one."""
    order = order_to_follow(graph)
    passes = graph_passes(None if on_gpu else cpu or cpu_target(), HALF_PRECISIONS.get(precision))
    optimized = _optimize(graph, graph.constraints, passes)
    ties = [] if order else find_ties(optimized, own_inputs)
    program = fuse(optimized, order, on_gpu, ties)
    if not on_gpu and not ties and (sizes := narrow_rows(graph)):
        known = graph.constraints.copy()
        for (position, axis), size in sizes.items():
            known.require(graph.inputs[position].shape[axis], "==", size, "the rows have another length")
        program.bucket = Bucket(sizes, fuse(_optimize(graph, known, passes), order))
    return program


def partition_for(graph: Graph, options: Options, own_inputs: int = 0) -> Program:
    return partition(graph, options.target == "cuda", own_inputs, options.precision, options.machine)


def plan(program: Program, target: Target) -> Program:
    on_gpu = target.architecture == "cuda"
    program_passes: tuple[Callable[[Program], Program], ...] = (
        order_loops,
        # Once rows and columns are told apart.
        narrow_weights if on_gpu else partial(pack_weights, target=target, panel_width=panel_width),
        share_equal_kernels,  # before lowering: repeated layers are lowered once
        plan_memory,
    )
    for program_pass in program_passes:
        program = program_pass(program)
    return program


def lower_all(
    program: Program, entries: Mapping[str, Target], gpu: Target | None = None, tf32: bool = False
) -> Lowered:
    """An entry function for each CPU, all on weights that are packed for the first. With a GPU there is one.

    The program is consumed: its weights are released as they are packed.
    """
    program, tables = plan(program, gpu or next(iter(entries.values()))), Tables()
    backend, device = Backend(CPU_SCHEDULES), None
    if gpu:
        from zimt.schedules.gpu import SCHEDULES
        from zimt.schedules.gpu.host import Gpu, HostCall

        backend = Backend(SCHEDULES, partial(HostCall, device := Gpu(gpu, tf32)))
    modules = [lower(program, target, name, tables, backend) for name, target in entries.items()]
    signature = Signature(
        tuple(_port(program, buffer) for buffer in program.inputs),
        tuple(_port(program, buffer) for buffer in program.outputs),
        tuple(tables.checks),
        program.constraints.depends_on_data(*(size for buffer in program.outputs for size in buffer.type.shape)),
        tuple(program.ties),
    )
    arrays = [buffer.data for buffer in tables.weights if buffer.data is not None]
    return Lowered(modules, signature, _summaries(program), device, arrays, program.fills)


def build(program: Program, options: Options) -> Artifact:
    lowered = lower_all(program, {ENTRY: options.machine}, options.gpu, options.precision == "tf32")
    (module,) = lowered.modules
    if options.target == "c":
        from zimt.codegen.c import print_module
        from zimt.codegen.toolchain import shared_library

        code = shared_library(print_module(module, options.machine), options.machine)
    else:
        from zimt.codegen.native import object_code

        code = object_code(module, options.machine)
    if lowered.gpu is None:
        return Artifact(lowered.signature, lowered.kernels, code, lowered.weights)
    from zimt.codegen import cuda, nvrtc

    cubin = nvrtc.compile_cuda(cuda.print_module(lowered.gpu.module), lowered.gpu.target.name).cubin
    return Artifact(lowered.signature, lowered.kernels, code, lowered.weights, cubin, list(lowered.gpu.kernels))


def compile_graph(graph: Graph, options: Options, own_inputs: int = 0) -> Artifact:
    """Through the disk cache."""
    text, constants = dump_graph(graph)
    key = cache.key_for(options, [text, own_inputs], constants.values())
    artifact = cache.find(key)
    if artifact is None:
        cache.store(key, artifact := build(partition_for(graph, options, own_inputs), options))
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
