"""Evaluates fused expressions as kernel IR, at the point of the iteration space that a schedule is at."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

from zimt.errors import UnsupportedError
from zimt.kernel import conversions, elementwise
from zimt.kernel.abi import Call
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.conversions import memory_dtype, register_dtype
from zimt.kernel.expr import Axis, Buffer, Expr, Form, Indirect, walk
from zimt.kernel.ir import Type, Val
from zimt.shapes import Dim, dtypes, substitute, surely
from zimt.shapes.dim import Atom, leaves_of, slope, terms_of
from zimt.shapes.piecewise import PositivePart, Quotient
from zimt_runtime.signature import Check

MAX_SHUFFLED_STEP = 4  # loads that step further are gathered
_SUPPLIED = (Form.REDUCE, Form.ANCHOR, Form.PLACEHOLDER)  # the schedule puts these in `known`


@dataclass
class Scope:
    """One axis may run along the lanes of a vector. It then starts at a multiple of their number.

    A scope remembers what it has computed, so a loop or a branch takes a scope of its own.
    """

    call: Call
    pointers: Mapping[Buffer, Val]
    bound: dict[Atom, Val]  # symbols and axes
    known: dict[Expr, Val] = field(default_factory=dict)
    vector: Axis | None = None
    lanes: int = 1
    mask: Val | None = None
    is_needed: Val | None = None  # where false, the values go unused, and a bad index is no fault

    @property
    def b(self) -> FunctionBuilder:
        return self.call.b

    def at(self, indices: Mapping[Axis, Val]) -> Scope:
        bound = self.bound.copy()
        bound.update(indices.items())
        known = dict(self.known)
        return Scope(self.call, self.pointers, bound, known, self.vector, self.lanes, self.mask, self.is_needed)

    def along(self, axis: Axis, start: Val, lanes: int, mask: Val | None) -> Scope:
        scope = self.at({axis: start})
        if lanes > 1:
            scope.vector, scope.lanes, scope.mask = axis, lanes, mask
        return scope

    def hoist(self, roots: Iterable[Expr]) -> None:
        """Compute now what does not change in the loops to come. What is under a guard must stay there."""

        def is_ready(expr: Expr) -> bool:
            missing = [below for below in walk([expr], self.known.__contains__) if below not in self.known]
            return not any(below.form in _SUPPLIED for below in missing)

        for expr in walk(roots, lambda expr: expr.form in (Form.GUARD, *_SUPPLIED) or expr in self.known):
            if expr.leaves <= self.bound.keys() and is_ready(expr):
                self.value(expr)

    # Dims

    def _atom(self, atom: Atom, every_lane: bool) -> Val:
        if isinstance(atom, Indirect):
            return self.value(atom.expr).to(self.b.index_type.dtype)
        if isinstance(atom, PositivePart):
            return self.dim(atom.inner, every_lane).at_least(0)
        if isinstance(atom, Quotient):
            dividend, divisor = (self.dim(part, every_lane) for part in atom.parts)
            if atom.low < 0 or not surely(atom.divisor, ">=", 0):
                return elementwise.floor_divide(*self.b.unify(dividend, divisor))
            if surely(atom.divisor, ">", 0):
                return dividend.unsigned_div(divisor)
            return divisor.eq(0).select(0, dividend.unsigned_div(divisor.at_least(1)))
        return self.bound[atom] + self.b.iota(self.lanes) if every_lane and atom is self.vector else self.bound[atom]

    def _terms(self, dim: Dim, every_lane: bool) -> list[Val]:
        """What changes most often comes last, so that the rest of a sum or a product leaves the loop."""

        def rate(value: Val) -> tuple[int, int]:
            return value.block.depth, value.lanes

        terms = []
        for monomial, coefficient in terms_of(dim).items():
            if not -(1 << 63) <= coefficient < 1 << 63:
                raise UnsupportedError(f"the size or position {dim} does not fit 64 bits")
            factors = sorted((self._atom(atom, every_lane) for atom in monomial), key=rate)
            terms.append(reduce(Val.__mul__, factors, self.b.constant(coefficient)))
        return sorted(terms, key=rate)

    def dim(self, dim: Dim, every_lane: bool = False) -> Val:
        """Its value at the first lane, or at each."""
        return reduce(Val.__add__, self._terms(dim, every_lane), self.b.constant(0))

    def _lane_step(self, dim: Dim) -> Dim | None:
        if self.vector is None:
            return 0
        step = slope(dim, self.vector)
        if step is None:
            # An aligned vector may fit inside whatever a quotient cuts the axis into.
            lane, whole = Axis.of("lane", self.lanes, False), Axis.of("vector", self.vector.extent, False)
            step = slope(substitute(dim, {self.vector: whole.dim * self.lanes + lane.dim}), lane)
        return step

    # Memory

    def address(self, access: Expr) -> Val:
        """Of the first lane's element."""
        return reduce(Val.__add__, self._terms(access.dims[0], False), self.pointers[access.detail])

    def _lane_addresses(self, access: Expr, step: Dim | None) -> tuple[Val, Val]:
        if step is None:
            return self.pointers[access.detail], self.dim(access.dims[0], every_lane=True)
        return self.address(access), self.b.iota(self.lanes) * self.dim(step)

    def _reversed(self, vector: Val) -> Val:
        return self.b.shuffle(vector, vector, range(self.lanes)[::-1])

    def _spread_mask(self, start: int, step: int) -> Val | None:
        """Of the elements from `start` on, those that an active lane reads when lanes are `step` apart."""
        if self.mask is None:
            return None
        readers = [self.lanes if element % step else element // step for element in range(start, start + self.lanes)]
        return self.b.shuffle(self.mask, self.b.constant(False, self.mask.type), readers)

    def _load(self, access: Expr) -> Val:
        step = self._lane_step(access.dims[0])
        if step == 0:
            raw = self.b.load(self.address(access))
        elif step == 1:
            raw = self.b.load(self.address(access), self.lanes, self.mask)
        elif step == -1:
            mask = None if self.mask is None else self._reversed(self.mask)
            raw = self._reversed(self.b.load(self.address(access) + (1 - self.lanes), self.lanes, mask))
        elif isinstance(step, int) and 1 < step <= MAX_SHUFFLED_STEP:
            # The last vector ends at the last element, so that nothing past it is read.
            starts = [*range(0, (step - 1) * self.lanes, self.lanes), (step - 1) * (self.lanes - 1)]
            vectors = [self.b.load(self.address(access) + at, self.lanes, self._spread_mask(at, step)) for at in starts]
            places = ((lane * step // self.lanes, lane * step) for lane in range(self.lanes))
            raw = self.b.pick([(vectors[which], element - starts[which]) for which, element in places])
        else:
            raw = self.b.gather(*self._lane_addresses(access, step), self.mask)
        return raw.to(register_dtype(access.dtype))

    def stored_form(self, expr: Expr) -> Val:
        """The value in every lane, as memory holds it."""
        return self.b.splat(self.value(expr).to(memory_dtype(expr.dtype)), self.lanes)

    def store(self, place: Expr, value: Val) -> None:
        step = self._lane_step(place.dims[0])
        if self.lanes == 1 or step == 1:
            self.b.store(self.address(place), value, self.mask)
        else:
            self.b.scatter(*self._lane_addresses(place, step), value, self.mask)

    # Expressions

    def value(self, expr: Expr) -> Val:
        """A scalar if it is the same in all lanes."""
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def _compute(self, expr: Expr) -> Val:
        dtype = register_dtype(expr.dtype)
        match expr.form:
            case Form.CONSTANT:
                return self.b.constant(expr.number.view(dtype), Type(dtype))
            case Form.INDEX:
                return self.dim(expr.dims[0], every_lane=True).to(dtype)
            case Form.LOAD:
                return self._load(expr)
            case Form.GUARD:
                return self._guard(expr)
            case Form.CHECKED:
                return self._checked(expr)
        assert expr.form is Form.APPLY, f"the schedule must supply {expr}"
        operands = [self.value(arg) for arg in expr.args]
        if expr.detail == "cast":
            return conversions.cast(operands[0], expr.args[0].dtype, expr.dtype)
        return operands[0].bitcast(dtype) if expr.detail == "bitcast" else elementwise.apply(expr.detail, *operands)

    def _active(self, lanes: Val) -> Val:
        return lanes if self.mask is None or lanes.lanes == 1 else lanes & self.mask

    def _holds(self, condition: Dim) -> Val:
        step = self._lane_step(condition) if self.vector in leaves_of(condition) else 0
        if not isinstance(step, int) or step == 0:
            return self.dim(condition, every_lane=step != 0) >= 0
        # It holds for some first lanes, or fails for them.
        reach = self.dim(condition) + 1 if step < 0 else -self.dim(condition)
        leading = self.b.first_lanes(reach.at_least(0).parts(abs(step)), self.lanes)
        return leading if step < 0 else ~leading

    def _guard(self, expr: Expr) -> Val:
        inside = reduce(Val.__and__, sorted(map(self._holds, expr.dims), key=lambda holds: holds.lanes))
        lanes = self.lanes if self.vector in expr.leaves else 1

        def arm(position: int, mask: Val | None) -> Val:
            scope = self.at({})
            scope.mask = mask
            return self.b.splat(scope.value(expr.args[position]), lanes)

        if inside.lanes == 1:
            return self.b.branch(inside, lambda: [arm(0, self.mask)], lambda: [arm(1, self.mask)])[0]
        sides = []
        for position, mask in enumerate(map(self._active, (inside, ~inside))):
            if self._is_light(expr.args[position]):
                sides.append(arm(position, mask))
                continue
            side = Cell(self.b.constant(0, Type(register_dtype(expr.dtype), lanes)))
            with self.b.when(mask.any(), [side]):
                side.value = arm(position, mask)
            sides.append(side.value)
        return inside.select(*sides)

    def _is_light(self, arm: Expr) -> bool:
        """Whether computing it for no lane at all is safe, and quicker than a branch around it."""
        pending = [expr for expr in walk([arm], self.known.__contains__) if expr not in self.known]
        loads_are_masked = all(self._lane_step(expr.dims[0]) == 1 for expr in pending if expr.form is Form.LOAD)
        return len(pending) <= 3 and loads_are_masked and self.b.target.avx512

    def _checked(self, expr: Expr) -> Val:
        given, size = self.value(expr.args[0]), self.dim(expr.dims[0]).to(dtypes.i64)
        index = given.to(dtypes.i64)
        wrapped = (index < 0).select(index + size, index) if given.dtype.kind == "i" else index
        outside = wrapped.bitcast(dtypes.u64) >= size.bitcast(dtypes.u64)
        faulty = self._active(outside)
        with self.b.when(faulty.any() if self.is_needed is None else faulty.any() & self.is_needed):
            culprit = self.b.reduce_lanes(faulty.select(index, 0), lambda a, b: a.ne(0).select(a, b))
            texts = f"{expr.detail}: index ", " is out of range for an axis of size ", ""
            self.call.fail(Check(texts, on_sizes=False), culprit, size)
        return outside.select(0, wrapped)
