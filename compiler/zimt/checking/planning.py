"""Picks the sizes to try: the telling ones first, and none that would take the reference long."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

from zimt.analysis.facts import Fact
from zimt.analysis.sizes import Sizes, SizeSpace
from zimt.analysis.subject import Subject
from zimt.graph import Graph, Kind, Node
from zimt.ops.control import While
from zimt.ops.products import Matmul, WideningMatmul
from zimt.ops.windows import Windows
from zimt.shapes import Dim, dtypes, evaluate, symbols_of

# Work is counted in elements that NumPy writes, of which it does some hundred million a second.
_LEAST_BUDGET, _MOST_BUDGET = 2_000_000, 80_000_000
_BOUND_BUDGET = 1_000_000_000  # a dim's greatest size is worth a longer wait
_WORK_PER_NODE = 3000
_FLOPS_PER_ELEMENT = 64
_DRAWS_PER_CASE = 8
_REALISTIC, _LARGE_SHARE = 224, 4  # a size, and how many budgets its case may take


class Plan(NamedTuple):
    cases: list[Sizes]
    too_large: list[str]  # the bounds that are not tried, as "seq=8192"


def plan(subject: Subject, count: int, seed: int) -> Plan:
    return _Planner(subject).plan(count, random.Random(seed))


class _Planner:
    def __init__(self, subject: Subject) -> None:
        self._whole, self._space = subject.space, _with_room_for_windows(subject)
        self._work = _work_of(subject.graph, sum(subject.dims.values()))
        self._least, self._small = self._space.near(1), self._space.near(3)
        usual = min(max(100 * self._cost(self._small), _LEAST_BUDGET), _MOST_BUDGET)
        self._budget = max(usual, 3 * self._cost(self._least))

    def plan(self, count: int, generator: random.Random) -> Plan:
        at_bounds, too_large = [], []
        for name, leaf in self._space.symbols.items():
            if math.isfinite(leaf.high):
                most = int(leaf.high) * leaf.divisor
                sizes = self._space.repaired(self._least | {name: most}, keep=name)
                if sizes is not None and self._cost(sizes) <= max(_BOUND_BUDGET, self._budget):
                    at_bounds.append(sizes)
                elif sizes is not None:
                    too_large.append(f"{name}={most}")
        drawn = itertools.islice(self._drawn(generator), _DRAWS_PER_CASE * count)
        cases: list[Sizes] = []
        for sizes in itertools.chain([self._least], at_bounds, self._degenerate(), [self._large()], drawn):
            if sizes is not None and sizes not in cases:
                cases.append(sizes)
            if len(cases) == count:
                break
        return Plan(sorted(cases, key=self._cost), too_large)

    def _degenerate(self) -> Iterator[Sizes | None]:
        """Small sizes that differ, so that swapped axes show; then each dim at 0 and at 1 among them."""
        uneven = self._affordable(dict(zip(self._space.symbols, itertools.cycle((2, 3, 5, 7)))), "") or self._least
        yield uneven
        for size, name in itertools.product((0, 1), self._space.symbols):
            sizes = self._whole.repaired(uneven | {name: size}, keep=name)
            yield sizes if sizes is not None and self._cost(sizes) <= self._budget else None

    def _large(self) -> Sizes | None:
        """One item of a realistic size. The first dim is usually the batch."""
        wanted = dict(zip(self._space.symbols, itertools.chain([1], itertools.repeat(_REALISTIC)), strict=False))
        return self._affordable(wanted, "", _LARGE_SHARE)

    def _drawn(self, generator: random.Random) -> Iterator[Sizes | None]:
        """The dims take turns to go through their edges, while the others give way."""
        queues = {name: generator.sample(edges := self._space.edges(name), len(edges)) for name in self._space.symbols}
        for turn in itertools.count() if queues else ():
            for name, queue in queues.items():
                yield self._affordable(self._space.drawn(generator) | {name: queue[turn % len(queue)]}, name)

    def _affordable(self, wanted: Sizes, focus: str, share: int = 1) -> Sizes | None:
        def valid(wanted: Sizes) -> Sizes | None:
            """Sizes below a dim's least go just above it, so that they stay different."""
            lifted = {name: n + self._least[name] - 1 if 0 < n < self._least[name] else n for name, n in wanted.items()}
            return self._space.repaired(lifted, keep=focus)

        while (sizes := valid(wanted)) is None or self._cost(sizes) > share * self._budget:
            lower = {name: [n for n in self._space.edges(name) if 0 < n < size] for name, size in wanted.items()}
            others = [name for name in wanted if name != focus and lower[name]]
            if not others:
                return None
            largest = max(others, key=wanted.__getitem__)
            wanted = wanted | {largest: lower[largest][len(lower[largest]) * 2 // 3]}
        return sizes

    def _cost(self, sizes: Sizes) -> int:
        guess = 4 * max(sizes.values(), default=4)  # for a size that depends on data
        cost = evaluate(self._work, {leaf.name: guess for leaf in symbols_of(self._work)} | sizes)
        assert isinstance(cost, int)
        return cost


def _with_room_for_windows(subject: Subject) -> SizeSpace:
    """Once an image is too small for some layer, the rest is empty or NaN, and comparing it shows nothing."""
    space, resolve = subject.space, subject.graph.constraints.resolve
    counts = (resolve(n) for node in subject.graph.nodes if isinstance(node.op, Windows) for n in node.op.counts)
    facts = [Fact(count, ">=", 1, "no window fits", "") for count in reversed(dict.fromkeys(counts))]
    roomy = SizeSpace(space.dims, [leaf.dim for leaf in space.symbols.values()], [*space.facts, *facts])
    return roomy if roomy.repaired(space.near(1)) is not None else space


def _work_of(graph: Graph, iterations: Dim) -> Dim:
    return sum(value.type.size for value in graph.inputs) + sum(_work_at(node, iterations) for node in graph.nodes)


def _work_at(node: Node, iterations: Dim) -> Dim:
    op, written = node.op, sum(value.type.size for value in node.outputs)
    if op.kind is Kind.HOST:
        bodies = [body for body in vars(op).values() if isinstance(body, Graph)]
        once = sum(_work_of(body, iterations) + _WORK_PER_NODE * len(body.nodes) for body in bodies)
        return once * (iterations + 1 if isinstance(op, While) else 1)
    if isinstance(op, Matmul | WideningMatmul):
        left, right = node.inputs
        by_blas = isinstance(op, WideningMatmul) or left.dtype in dtypes.FLOATS
        depth = left.shape[-1] // (_FLOPS_PER_ELEMENT if by_blas else 4)
        return written + left.type.size + right.type.size // 8 + written * depth
    return 0 if not node.inputs or (op.kind is Kind.VIEW and not isinstance(op, Windows)) else written
