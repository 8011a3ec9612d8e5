"""RNN, GRU and LSTM. All steps' inputs are projected in one product, so a step multiplies only its state."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from zimt.errors import ProgramError, ShapeError
from zimt.frontends.onnx.arguments import choose, require_count
from zimt.frontends.onnx.ops.activations import hard_sigmoid, softsign, thresholded_relu
from zimt.frontends.onnx.registry import op, takes_attributes_of
from zimt.graph import Value, constraints
from zimt.ops import arithmetic, networks
from zimt.ops import elementwise as e
from zimt.ops.control import require_false
from zimt.ops.indexing import gather
from zimt.ops.loops import Turn, loop
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.sources import dim_value
from zimt.ops.splices import pad, stack
from zimt.ops.views import expand_dims, flip, move_axes, narrow, squeeze, transpose
from zimt.shapes import Dim, dtypes

Activation = Callable[[Value], Value]

# Each with the defaults of those of alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (networks.relu, ()),
    "tanh": (e.tanh, ()),
    "sigmoid": (networks.sigmoid, ()),
    "affine": (lambda x, alpha, beta: e.add(e.mul(x, alpha), beta), (1.0, 0.0)),
    "leakyrelu": (networks.leaky_relu, (0.01,)),
    "thresholdedrelu": (thresholded_relu, (1.0,)),
    "scaledtanh": (lambda x, alpha, beta: e.mul(e.tanh(e.mul(x, beta)), alpha), (1.0, 1.0)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "elu": (networks.elu, (1.0,)),
    "softsign": (softsign, ()),
    "softplus": (networks.softplus, ()),
}


class _Direction(NamedTuple):
    """What one direction of a layer computes with."""

    number: int
    hidden: Dim
    recurrence: Value  # [gates * hidden, hidden]
    input_bias: Value | None  # [gates * hidden]
    recurrent_bias: Value | None
    activations: list[Activation]
    clip: float | None

    def gates(self, x: Value, first: int, count: int = 1) -> Value:
        return narrow(x, -1, first * self.hidden, count * self.hidden)

    def recur(self, h: Value, first: int, count: int) -> Value:
        """The state's share of some gates."""
        return matmul(h, self.gates(transpose(self.recurrence, [1, 0]), first, count))

    def activate(self, which: int, x: Value) -> Value:
        return self.activations[which](x if self.clip is None else arithmetic.clip(x, -self.clip, self.clip))


# Gives the next state from the state and one step's projected input. The state's first part is the output.
Cell = Callable[[_Direction, list[Value], Value], list[Value]]


def _layer(
    cell: Cell,
    gates: int,
    usual_activations: Sequence[str],
    operands: tuple[Value, Value, Value, Value | None, Value | None],
    initial: Sequence[Value | None],
    gates_with_both_biases: int,
    /,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Value]:
    """The recurrent bias of the first `gates_with_both_biases` gates is added here. The cell adds the rest."""
    x, w, r, bias, lengths = operands
    backwards = choose("direction", direction, {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    if layout not in (0, 1):
        raise ProgramError(f"layout is {layout}, but must be 0 or 1")
    for name, value in ("X", x), ("R", r):
        require_count(f"the axes of {name}", value.shape, 3)
    x, states = move_axes(x, [layout], [0]), [state and move_axes(state, [layout], [0]) for state in initial]
    steps, batch, features = x.shape
    count, hidden = len(backwards), r.shape[2] if hidden_size is None else hidden_size
    _require_shape("W", w, count, gates * hidden, features)
    _require_shape("R", r, count, gates * hidden, hidden)
    _require_shape("B", bias, count, 2 * gates * hidden)
    _require_shape("sequence_lens", lengths, batch)
    for state in states:
        _require_shape("an initial state", state, count, batch, hidden)
    if lengths is not None:
        lengths = _checked_lengths(lengths, steps)
    each = len(usual_activations)
    functions = _activations(activations or [*usual_activations] * count, activation_alpha, activation_beta)
    if not each * count <= len(functions) <= each * 2:
        raise ProgramError(f"the number of activations is {len(functions)}, but must be {each * count}")

    def run(number: int) -> list[Value]:
        own_bias = bias and _entry(bias, number)
        biases = (own_bias and narrow(own_bias, 0, half * gates * hidden, gates * hidden) for half in (0, 1))
        own = _Direction(
            number, hidden, _entry(r, number), next(biases), next(biases), functions[number * each :], clip
        )
        projected = _projected(own, e.widen(x), _entry(w, number), gates, gates_with_both_biases)
        start = [e.full((batch, hidden), 0, projected.dtype) if s is None else _entry(s, number) for s in states]
        return _sweep(partial(cell, own), projected, start, lengths, backwards[number])

    ys, *finals = zip(*map(run, range(count)), strict=True)
    y = stack(ys, 1)
    results = [transpose(y, [2, 0, 1, 3]) if layout else y, *(stack(final, layout) for final in finals)]
    return [e.cast(result, x.dtype) for result in results]


def _require_shape(name: str, x: Value | None, *shape: Dim) -> None:
    if x is not None:
        if x.rank != len(shape):
            raise ShapeError(f"{name} must have rank {len(shape)}, not {x.rank}")
        for axis, (size, wanted) in enumerate(zip(x.shape, shape, strict=True)):
            constraints().require(size, "==", wanted, f"axis {axis} of {name} has the wrong size")


def _checked_lengths(lengths: Value, steps: Dim) -> Value:
    """As a column of int64."""
    wide = e.cast(lengths, dtypes.i64)
    outside = e.bit_or(e.less(wide, 0), e.less(steps, wide))
    require_false(reduce("max", outside), "sequence_lens holds a length that is negative, or more than that of X")
    return expand_dims(wide, [1])


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    """Only the functions that take an alpha or a beta use one up."""
    supplies = iter(alphas), iter(betas)

    def bound(name: str) -> Activation:
        function, defaults = choose("activations", name.lower(), _ACTIVATIONS)
        arguments = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        return lambda x: function(x, *arguments)

    return list(map(bound, names))


def _entry(x: Value, number: int) -> Value:
    return e.widen(squeeze(narrow(x, 0, number, 1), [0]))


def _projected(own: _Direction, x: Value, w: Value, gates: int, with_both_biases: int) -> Value:
    product = matmul(x, transpose(w, [1, 0]))
    if own.input_bias is None or own.recurrent_bias is None:
        return product
    early = pad(own.gates(own.recurrent_bias, 0, with_both_biases), [(0, (gates - with_both_biases) * own.hidden)])
    return e.add(product, e.add(own.input_bias, early))


def _sweep(
    cell: Callable[[list[Value], Value], list[Value]],
    projected: Value,
    start: list[Value],
    lengths: Value | None,
    backwards: bool,
) -> list[Value]:
    """The outputs, and then the last state. Past its length an entry keeps its state and puts out zeros."""
    steps = projected.shape[0]

    def step(count: Value, state: list[Value]) -> Turn:
        time = e.sub(steps - 1, count) if backwards else count
        after = cell(state, gather(projected, [time]))
        if lengths is None:
            return Turn(after, after[:1])
        live = e.less(time, lengths)
        return Turn(list(map(partial(e.select, live), after, state)), [e.select(live, after[0], 0)])

    final, (outputs,), _ = loop(step, start, dim_value(steps))
    if lengths is not None:
        final = [e.select(e.less(0, lengths), part, 0) for part in final]  # as in ONNX Runtime
    return [flip(outputs, [0] * backwards), *final]


@op("RNN")
@takes_attributes_of(_layer)
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    def cell(own: _Direction, state: list[Value], projected: Value) -> list[Value]:
        return [own.activate(0, e.add(projected, own.recur(state[0], 0, 1)))]

    return _layer(cell, 1, ["Tanh"], (x, w, r, bias, lengths), [h], 1, **attributes)


@op("GRU")
@takes_attributes_of(_layer)
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(own: _Direction, state: list[Value], projected: Value) -> list[Value]:
        (h,) = state
        recurred = own.recur(h, 0, 3 if linear_before_reset else 2)
        update, reset = (own.activate(0, e.add(own.gates(projected, n), own.gates(recurred, n))) for n in (0, 1))
        if linear_before_reset:
            past = own.gates(recurred, 2)
            past = e.mul(reset, e.add(past, own.gates(own.recurrent_bias, 2)) if own.recurrent_bias else past)
        else:
            past = own.recur(e.mul(reset, h), 2, 1)
        candidate = own.activate(1, e.add(own.gates(projected, 2), past))
        return [e.add(e.mul(e.sub(1, update), candidate), e.mul(update, h))]

    both = 2 if linear_before_reset else 3
    return _layer(cell, 3, ["Sigmoid", "Tanh"], (x, w, r, bias, lengths), [h], both, **attributes)


@op("LSTM")
@takes_attributes_of(_layer)
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(own: _Direction, state: list[Value], projected: Value) -> list[Value]:
        _require_shape("P", peepholes, w.shape[0], 3 * own.hidden)
        h, c = state
        sums = e.add(own.recur(h, 0, 4), projected)  # of the input, output and forget gates, and the candidate

        def gate(number: int, seen: Value) -> Value:
            total = own.gates(sums, number)
            if peepholes is not None:
                total = e.add(total, e.mul(own.gates(_entry(peepholes, own.number), number), seen))
            return own.activate(0, total)

        admit = gate(0, c)
        keep = e.sub(1, admit) if input_forget else gate(2, c)
        c = e.add(e.mul(keep, c), e.mul(admit, own.activate(1, own.gates(sums, 3))))
        return [e.mul(gate(1, c), own.activations[2](c)), c]

    return _layer(cell, 4, ["Sigmoid", "Tanh", "Tanh"], (x, w, r, bias, lengths), [h, c], 4, **attributes)
