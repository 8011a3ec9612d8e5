"""Partitions a graph into fused kernels, with the entry function's own steps between them."""

import itertools
import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from zimt.graph import Graph, Kind, Layout, Node, Value
from zimt.kernel.expr import Buffer, Expr, Form, load
from zimt.kernel.fused import Kernel
from zimt.kernel.program import (
    MOVED,
    NEW_CAPACITY,
    OLD_CAPACITY,
    Bind,
    Control,
    Launch,
    Program,
    Resized,
    Step,
    all_steps,
)
from zimt.ops.control import BindDim, If, Resizing, While
from zimt.ops.indexing import Scatter
from zimt.ops.splices import Concat, Write
from zimt.ops.views import Reshape, Transpose, replaced
from zimt.passes.grouping import Grouping
from zimt.passes.inlining import stored_values
from zimt.passes.stages import Stage, dense_buffer
from zimt.passes.ties import with_capacity
from zimt.passes.unrolling import unroll_last_axis
from zimt.shapes import Dim, symbol
from zimt.shapes.types import row_major_strides
from zimt_runtime.signature import Tie


def fuse(graph: Graph, order: tuple[int, ...] = (), on_gpu: bool = False, ties: Sequence[Tie] = ()) -> Program:
    """`order` lays out the temporaries of its rank, and those outputs that may have any."""
    inputs = [_input_buffer(value, at, graph.layouts.get(at)) for at, value in enumerate(graph.inputs)]
    outputs = [
        dense_buffer(name, value.type, order if position in graph.any_order else ())
        for position, (name, value) in enumerate(zip(graph.output_names, graph.outputs, strict=True))
    ]
    for tie in ties:
        inputs[tie.input] = with_capacity(inputs[tie.input], tie.axis, OLD_CAPACITY.dim)
        outputs[tie.output] = with_capacity(outputs[tie.output], tie.axis, NEW_CAPACITY.dim)
    caches = {graph.outputs[tie.output] for tie in ties}
    steps = _Partition(graph, inputs, itertools.count(), on_gpu, order, caches).into(outputs)
    _drop_unread_stores(steps, {*inputs, *outputs})
    written = {inputs[graph.inputs.index(node.inputs[0])] for node in graph.nodes if node.op.kind is Kind.WRITE}
    layouts = {inputs[position]: (order, dense) for position, (order, dense) in graph.layouts.items()}
    layouts |= {outputs[at]: (order, len(order)) for at in graph.any_order if outputs[at].type.rank == len(order)}
    return Program(graph.constraints, inputs, outputs, steps, layouts, written, list(ties))


def order_to_follow(graph: Graph) -> tuple[int, ...]:
    """Where all the inputs lie in one unusual order, what is computed from them lies so too, as in NumPy."""
    rank = max((value.rank for value in graph.inputs), default=0)
    layouts = [graph.layouts.get(at) for at, value in enumerate(graph.inputs) if value.rank == rank]
    orders = {layout.order if layout else () for layout in layouts}
    keeps_axes = not any(
        isinstance(node.op, Transpose | If | While) or node.op.kind in (Kind.ANCHOR, Kind.OPAQUE)
        for node in graph.nodes
    )
    return orders.pop() if len(orders) == 1 and keeps_axes else ()


def _input_buffer(value: Value, position: int, layout: Layout | None) -> Buffer:
    order, dense = layout or Layout(tuple(range(value.rank)), value.rank)
    strides: list[Dim] = [0] * value.rank
    packed: Dim = 1
    for fastest, axis in enumerate(reversed(order)):
        strides[axis] = packed if fastest < dense else symbol(f"stride {position}.{axis}", -math.inf)
        packed = packed * value.shape[axis]
    return Buffer(value.name or f"input{position}", value.type, tuple(strides))


class _Partition:
    """Of one graph: the whole program, or the body of a branch or loop."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Buffer],
        numbers: Iterator[int],
        on_gpu: bool,
        order: Sequence[int] = (),
        caches: Container[Value] = (),
    ) -> None:
        self.graph, self.numbers, self.on_gpu, self.order, self.caches = graph, numbers, on_gpu, order, caches
        self.buffers = dict(zip(graph.inputs, inputs, strict=True))
        self.stored = stored_values(graph, on_gpu)
        self.readers = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
        self.homes: dict[Value, Buffer] = {}
        self.aliases: dict[Buffer, Buffer] = {}  # an output's memory in another shape, and that output
        self.unrolled: set[Buffer] = set()
        self.grouping = Grouping(self.on_gpu)
        self.steps: list[Step] = []

    def into(self, outputs: Sequence[Buffer], carried: bool = False) -> list[Step]:
        """A loop's carried outputs are also its first inputs, so they are written last."""
        results = list(zip(self.graph.outputs, outputs, strict=True))
        for value, buffer in results:
            if not carried and self._is_reshaped_scatter(value, buffer):
                self.homes[value.operands[0]] = alias = dense_buffer(buffer.name, value.operands[0].type)
                self.aliases[alias] = self.buffers[value] = buffer
                self.stored.remove(value)
            elif not carried or self._scatters_in_place(value, buffer):
                self.homes.setdefault(value, buffer)
        for node in self.graph.nodes:
            if node.op.kind is Kind.HOST:
                self._host_step(node)
            elif node.op.kind not in (Kind.WRITE, Kind.SOURCE) and node.output in self.stored:
                (self._append if node.output in self.caches else self._compute)(node)
        writes = [
            (node.inputs[1], self.buffers[node.inputs[0]], node.op)
            for node in self.graph.nodes
            if isinstance(node.op, Write)
        ]
        moves = [(value, buffer) for value, buffer in results if self.buffers.get(value) is not buffer]
        if carried:
            writes += [(value, buffer, Write((0,) * value.rank, (1,) * value.rank)) for value, buffer in moves]
        else:
            for value, buffer in moves:
                self._copy(value, buffer)
        self._write_last(writes)
        self._flush()
        return self.steps

    def _write_last(self, writes: Sequence[tuple[Value, Buffer, Write]]) -> None:
        targets = {buffer for _, buffer, _ in writes}
        for value, _, _ in writes:
            if self.buffers.get(value) in targets:
                self.buffers[value] = self._copy(value, self._temporary(value))
        for value, buffer, region in writes:
            stage = Stage(self.buffers, self.readers)
            self._add(stage.copy(value, buffer, region), stage, overwrites=True)

    def _scatters_in_place(self, value: Value, buffer: Buffer) -> bool:
        """A loop that fills its carried array row by row must not copy it each time round."""
        if not isinstance(value.op, Scatter):
            return False
        data = value.operands[0]
        return self.buffers.get(data) is buffer and self.readers[data] == 1

    def _is_reshaped_scatter(self, value: Value, buffer: Buffer) -> bool:
        """Such a scatter can work in the output, since it would otherwise be copied there."""
        if not isinstance(value.op, Reshape) or value in self.buffers:
            return False
        (source,) = value.operands
        is_dense = buffer.strides == row_major_strides(value.shape)
        return is_dense and isinstance(source.op, Scatter) and self.readers[source] == 1

    def _unaliased(self, access: Expr) -> Expr:
        is_aliased = access.form is Form.LOAD and access.detail in self.aliases
        return load(self.aliases[access.detail], access.dims[0]) if is_aliased else access

    def _temporary(self, value: Value) -> Buffer:
        return dense_buffer(f"tmp{next(self.numbers)}", value.type, self.order)

    def _home(self, value: Value) -> Buffer:
        return self.homes.get(value) or self._temporary(value)

    def _add(self, kernel: Kernel, stage: Stage, overwrites: bool = False) -> None:
        kernel = (kernel.rewritten(swap=self._unaliased) if self.aliases else kernel).without_quotients()
        # A result that is plain elementwise work on whole tensors runs as one long row instead.
        alone = kernel.stores[0].buffer in self.homes.values() and self.unrolled.isdisjoint(kernel.buffers)
        unrolled = unroll_last_axis(kernel)
        if unrolled is not kernel and not (alone and len(kernel.coalesced().axes) == 1):
            kernel = unrolled
            self.unrolled.add(kernel.stores[0].buffer)
        self.grouping.add(kernel, stage.origins, overwrites)

    def _copy(self, value: Value, target: Buffer) -> Buffer:
        if self.buffers.get(value) is not target:
            stage = Stage(self.buffers, self.readers)
            self._add(stage.copy(value, target), stage)
        return target

    def _compute(self, node: Node) -> None:
        target = self._home(node.output)
        if isinstance(node.op, Scatter):
            self._copy(node.inputs[0], target)
        stage = Stage(self.buffers, self.readers)
        self._add(stage.compute(node, target), stage, overwrites=isinstance(node.op, Scatter))
        self.buffers[node.output] = target

    def _append(self, node: Node) -> None:
        """The past is copied on its own, so that the copy is empty where it lies in place already."""
        assert isinstance(node.op, Concat)
        axis, target, past = node.op.axis, self._home(node.output), node.inputs[0]
        start: Dim = 0
        for position, part in enumerate(node.inputs):
            stage = Stage(self.buffers, self.readers)
            stage.origins[node.origin] = None
            region = Write(replaced((0,) * past.rank, axis, start), (1,) * past.rank)
            self._add(
                stage.copy(part, target, region, None if position else replaced(past.shape, axis, MOVED.dim)), stage
            )
            start += part.shape[axis]
        self.buffers[node.output] = target

    def _in_memory(self, value: Value) -> Buffer:
        if value not in self.buffers:
            self.buffers[value] = self._copy(value, self._temporary(value))
        return self.buffers[value]

    def _host_step(self, node: Node) -> None:
        op = node.op
        if isinstance(op, BindDim):
            subject = node.inputs[0].name or str(node.origin)
            step: Step = Bind(op.dim, self._in_memory(node.inputs[0]), subject, op.complaint)
        else:
            step = self._control(node)
        self._flush()
        self.steps.append(step)

    def _control(self, node: Node) -> Control:
        op = node.op
        assert isinstance(op, If | While)
        graphs = [op.body] if isinstance(op, While) else [op.then, op.otherwise]
        resized = {at: x for at in range(len(node.outputs)) if (x := self._resized(node, graphs, at))}
        results = [resized[at].result if at in resized else self._home(x) for at, x in enumerate(node.outputs)]
        if isinstance(op, While):
            inputs = []
            for at, (value, result) in enumerate(zip(node.inputs, results, strict=False)):
                initial, carried = (resized[at].initial, resized[at].carried) if at in resized else (None, None)
                self._copy(value, initial or result)
                inputs.append(carried or result)
            inputs += map(self._in_memory, node.inputs[len(inputs) :])
            condition = inputs[0]
        else:
            condition, *inputs = map(self._in_memory, node.inputs)
        bodies = []
        for number, body in enumerate(graphs):
            given = [resized[at].given[number] if at in resized else result for at, result in enumerate(results)]
            bodies.append(_Partition(body, inputs, self.numbers, self.on_gpu).into(given, isinstance(op, While)))
        self.buffers.update(zip(node.outputs, results, strict=True))
        plain = [result for at, result in enumerate(results) if at not in resized]
        requirements = [body.requirements or [] for body in graphs]
        return Control(condition, bodies, requirements, plain, list(resized.values()), str(node.origin))

    def _resized(self, node: Node, bodies: Sequence[Graph], at: int) -> Resized | None:
        given = [body.outputs[at] for body in bodies]
        others = [node.outputs[at], *([node.inputs[at], bodies[0].inputs[at]] if isinstance(node.op, While) else [])]
        if not isinstance(node.op, Resizing) or len({value.shape for value in (*given, *others)}) == 1:
            return None
        return Resized(list(map(self._temporary, given)), *map(self._temporary, others))

    def _flush(self) -> None:
        for group in self.grouping.groups:
            self.steps.append(Launch(group.kernel, tuple(origin.op for origin in group.origins if origin.op)))
        self.grouping = Grouping(self.on_gpu)


def _drop_unread_stores(steps: list[Step], kept: set[Buffer]) -> None:
    """A value that only its own kernel uses never reaches memory."""
    for step in all_steps(steps):
        if isinstance(step, Launch):
            kept.update(load.detail for load in step.kernel.loads)
        elif isinstance(step, Control):
            kept.update([step.condition, *(buffer for x in step.resized for buffer in x.buffers)])
        else:
            kept.add(step.buffers[0])

    def prune(body: list[Step]) -> None:
        for step in body:
            if isinstance(step, Control):
                for inner in step.bodies:
                    prune(inner)
            elif isinstance(step, Launch):
                step.kernel = step.kernel.keeping(kept)
        body[:] = [step for step in body if not isinstance(step, Launch) or step.kernel.stores]

    prune(steps)
