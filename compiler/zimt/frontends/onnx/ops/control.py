"""Control flow."""

from collections.abc import Sequence
from functools import partial

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.onnx.arguments import Subgraph, require_count, scalar
from zimt.frontends.onnx.provenance import request_for
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops.branches import with_own_sizes
from zimt.ops.control import as_dim, cond
from zimt.ops.indexing import gather
from zimt.ops.loops import Turn, loop
from zimt.ops.sources import constant, constant_array, dim_value
from zimt.ops.splices import pad
from zimt.ops.views import flip, move_axes, narrow, normalize_axis
from zimt.shapes import Dim, dtypes


@op("If")
def branch(condition: Value, then_branch: Subgraph, else_branch: Subgraph, outputs: int) -> list[Value]:
    for body in then_branch, else_branch:
        require_count("a branch's results", body.graph.outputs, outputs)
    known = constant_array(scalar(condition))
    if known is not None:
        return (then_branch if known else else_branch)()
    try:
        return cond(condition, partial(_apart, then_branch), partial(_apart, else_branch), resizing=True)
    except ShapeError as error:  # the ranks differ, or one branch does not suit these inputs
        raise request_for(condition, f"the branches cannot both be compiled ({error})") or error from None


def _apart(body: Subgraph) -> list[Value]:
    tensors = {name: x for name, x in body.captured.items() if isinstance(x, Value)}

    def build(values: list[Value]) -> list[Value]:
        return body._replace(captured=body.captured | dict(zip(tensors, values, strict=True)))()

    return with_own_sizes(build, list(tensors.values()))


@op("Loop")
def loop_(
    trips: Value | None = None, condition: Value | None = None, *initial: Value, body: Subgraph, outputs: int
) -> list[Value]:
    """Without a condition to start with, the body's is ignored."""
    if trips is None and condition is None:
        raise ProgramError("with neither a trip count nor a condition, the loop never ends")
    _require_results(body, len(initial), outputs, extra=1)

    def step(count: Value, state: list[Value]) -> Turn:
        going, *results = body(count, constant(True), *state, iteration=count)
        if going.dtype != dtypes.boolean:
            raise ShapeError(f"the body's first result is its condition, but is {going.type}")
        return Turn(results[: len(state)], results[len(state) :], condition and scalar(going))

    most = constant(dtypes.extremes(dtypes.i64)[1]) if trips is None else scalar(trips)
    state, stacks, _ = loop(step, initial, most, condition and scalar(condition))
    return state + stacks


def _require_results(body: Subgraph, carried: int, outputs: int, extra: int = 0) -> None:
    count = len(body.graph.outputs) - extra
    if count < max(carried, outputs):
        raise ShapeError(f"the body has {count + extra} results, but needs {max(carried, outputs) + extra}")


@op("Scan", since=9)
def scan(
    *operands: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
    outputs: int,
) -> list[Value]:
    initial, given = _state_and_sequences(operands, num_scan_inputs)
    _require_results(body, len(initial), outputs)
    sequences = [
        flip(move_axes(x, [normalize_axis(axis, x.rank)], [0]), [0] * backwards)
        for x, axis, backwards in _with_options(given, scan_input_axes, scan_input_directions)
    ]

    def step(count: Value, state: list[Value]) -> Turn:
        results = body(*state, *(gather(x, [count]) for x in sequences), iteration=count)
        return Turn(results[: len(state)], results[len(state) :])

    state, stacks, _ = loop(step, initial, dim_value(_common_size(sequences, 0, "the lengths of the sequences")))
    return state + [
        move_axes(flip(x, [0] * backwards), [0], [normalize_axis(axis, x.rank)])
        for x, axis, backwards in _with_options(stacks, scan_output_axes, scan_output_directions)
    ]


@op("Scan")
def batched_scan(
    lengths: Value | None,
    *operands: Value,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
    outputs: int,
) -> list[Value]:
    """Opset 8 scans axis 1 of each batch entry on its own. What lies past an entry's length is zero."""
    longest = _common_size(_state_and_sequences(operands, num_scan_inputs)[1], 1, "the lengths of the sequences")
    carried = len(operands) - num_scan_inputs

    def entry(position: Value, _: list[Value]) -> Turn:
        length = longest if lengths is None else as_dim(gather(lengths, [position]))
        constraints().require(length, "<=", longest, "sequence_lens holds more than the sequences' length")
        own = [gather(x, [position]) for x in operands]
        own[carried:] = [narrow(x, 0, 0, length) for x in own[carried:]]
        results = scan(
            *own, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions, outputs=outputs
        )
        results[carried:] = [pad(x, [(0, longest - length), *[(0, 0)] * (x.rank - 1)]) for x in results[carried:]]
        return Turn([], results)

    batch = _common_size([*operands, *filter(None, [lengths])], 0, "the batch sizes")
    return loop(entry, [], dim_value(batch)).rows


def _state_and_sequences(operands: Sequence[Value], count: int) -> tuple[Sequence[Value], Sequence[Value]]:
    if not 1 <= count <= len(operands):
        raise ProgramError(f"num_scan_inputs is {count}, but must be from 1 to {len(operands)}")
    return operands[:-count], operands[-count:]


def _with_options(
    values: Sequence[Value], axes: Sequence[int] | None, directions: Sequence[int] | None
) -> list[tuple[Value, int, int]]:
    axes, directions = ([0] * len(values) if given is None else given for given in (axes, directions))
    require_count("axes", axes, len(values))
    require_count("directions", directions, len(values))
    if not set(directions) <= {0, 1}:
        raise ProgramError(f"a direction is 0 or 1, but these are {list(directions)}")
    return list(zip(values, axes, directions, strict=True))


def _common_size(values: Sequence[Value], axis: int, what: str) -> Dim:
    first, *others = (x.shape[normalize_axis(axis, x.rank)] for x in values)
    for size in others:
        constraints().require(size, "==", first, f"{what} differ")
    return constraints().resolve(first)
