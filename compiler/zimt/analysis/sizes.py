"""Concrete sizes that satisfy a program's facts: telling ones to try, and the smallest for which a test fails."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

from zimt.analysis.facts import Fact
from zimt.errors import InputError, ShapeError
from zimt.shapes import Dim, Symbol, evaluate, symbols_of
from zimt.shapes.cases import always
from zimt.shapes.dim import slope

Sizes: TypeAlias = dict[str, int]

# Around the widths of vectors and tiles, the lengths at which kernels change their method, and some primes.
EDGES = (*range(10), 12, 13, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 97, 127, 128, 129, 255, 256, 257, 1021, 1025, 4099)
_HUGE = (65537, (1 << 31) + 11, (1 << 40) + 15)  # no array is made for a counter-example
_MAX_SCAN = 1024
_MAX_RESTARTS = 64
_MAX_SEARCH = 2000


class SizeSpace:
    """Sizes are given by name, for the symbols that no equality has replaced."""

    def __init__(self, dims: Mapping[str, Dim], axes: Sequence[Dim], facts: Sequence[Fact]) -> None:
        self.dims = dims
        by_name = {leaf.name: leaf for leaf in symbols_of(*axes, *dims.values())}
        self.symbols = {name: by_name[name] for name in (*dims, *sorted(by_name)) if name in by_name}
        whole = [Fact(size, ">=", 0, "a size is negative", "an input") for size in dict.fromkeys(axes)]
        self.facts = [fact for fact in (*facts, *whole) if symbols_of(fact.left, fact.right)]

    def describe(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.in_full(sizes).items()) or "its fixed sizes"

    def in_full(self, sizes: Sizes) -> Sizes:
        """With the dims that follow from them."""
        return {name: number(dim, sizes) for name, dim in self.dims.items()}

    def checked(self, given: Mapping[str, int]) -> Sizes:
        """Sizes that a user chose."""
        if unknown := [name for name in given if name not in self.dims]:
            raise InputError(f"there is no dim {unknown[0]!r}; the dims are: {', '.join(self.dims) or 'none'}")
        if missing := [name for name in self.symbols if name not in given]:
            raise InputError(f"no size is given for {', '.join(missing)}")
        for fact in self.facts:
            if fact.fails(given):
                raise InputError(f"the sizes {dict(given)} break {fact}, which {fact.origin} imposes")
        return {name: given[name] for name in self.symbols}

    def edges(self, name: str) -> list[int]:
        """In ascending order, with the dim's bounds and their neighbours."""
        leaf = self.symbols[name]
        bounds = [int(bound) for bound in (leaf.low, leaf.low + 1, leaf.high - 1, leaf.high) if math.isfinite(bound)]
        return sorted({nearest(leaf, steps * leaf.divisor) for steps in (*EDGES, *bounds)})

    def near(self, size: int) -> Sizes:
        """Valid sizes that are all about so large, where the facts allow that."""
        return self.repaired(dict.fromkeys(self.symbols, size)) or self._some

    def repaired(self, wanted: Sizes, keep: str = "") -> Sizes | None:
        """Valid sizes near those that are wanted. `keep` is the last to be moved."""
        sizes = {name: nearest(leaf, wanted[name]) for name, leaf in self.symbols.items()}
        for _ in range(2 * len(self.facts) + 1):
            broken = next((fact for fact in self.facts if fact.fails(sizes)), None)
            if broken is None:
                return sizes
            involved = {leaf.name for leaf in symbols_of(broken.left, broken.right)}
            names = [name for name in self.symbols if name in involved]
            names.sort(key=lambda name: (name == keep, not self._grows_with(broken, name)))
            mended = next((trial for name in names for trial in self._mending(broken, name, sizes)), None)
            if mended is None:
                return None
            sizes = mended
        return None

    def _grows_with(self, fact: Fact, name: str) -> bool:
        """Whether more of this dim mends the fact, which leaves the others at the sizes that were wanted."""
        rate = slope(fact.right - fact.left, self.symbols[name])
        return isinstance(rate, int) and rate != 0 and (rate > 0) == (fact.relation[0] == "<")

    def _mending(self, fact: Fact, name: str, sizes: Sizes) -> Iterator[Sizes]:
        leaf = self.symbols[name]
        gap = evaluate(fact.left - fact.right, {other: size for other, size in sizes.items() if other != name})
        rate = slope(gap, leaf)
        if isinstance(rate, int):
            root = number(rate * leaf.dim - gap, sizes) // rate if rate else 0
            steps: Sequence[int] = [root - 1, root, root + 1]
        else:
            steps = range(int(leaf.low), int(min(leaf.high, leaf.low + _MAX_SCAN)) + 1)
        choices = sorted({nearest(leaf, step * leaf.divisor) for step in steps}, key=lambda n: abs(n - sizes[name]))
        return (trial for size in choices if not fact.fails(trial := sizes | {name: size}))

    @cached_property
    def _some(self) -> Sizes:
        generator = random.Random(0)
        even = (dict.fromkeys(self.symbols, size) for size in EDGES[1:])
        uneven = (self.drawn(generator) for _ in range(_MAX_RESTARTS))
        for wanted in itertools.chain(even, uneven):
            if (sizes := self.repaired(wanted)) is not None:
                return sizes
        raise ShapeError(f"found no sizes for which {' and '.join(map(str, self.facts))}")

    def drawn(self, generator: random.Random) -> Sizes:
        """They may need repair. Empty tensors say little, so they are left to cases of their own."""
        return {name: generator.choice([size for size in self.edges(name) if size] or [0]) for name in self.symbols}

    def shrunk(self, sizes: Sizes, fails: Callable[[Sizes], bool], least: int = 0) -> Sizes:
        """Sizes that fail too, of which none can be made smaller. No sizes are tested twice."""
        verdicts: dict[tuple[int, ...], bool] = {}

        def failing(name: str, size: int) -> Sizes | None:
            trial = self.repaired(sizes | {name: size}, keep=name)
            if trial is None or sum(trial.values()) >= sum(sizes.values()):
                return None
            key = tuple(trial.values())
            if key not in verdicts:
                verdicts[key] = fails(trial)
            return trial if verdicts[key] else None

        before = None
        while sizes != before:
            before = sizes
            for name in sorted(self.symbols, key=lambda name: -sizes[name]):
                passing = least - 1
                for size in (size for size in self.edges(name) if least <= size < sizes[name]):
                    if smaller := failing(name, size):
                        sizes = smaller
                        break
                    passing = size
                while sizes[name] - passing > 1:
                    middle = (passing + sizes[name]) // 2
                    if smaller := failing(name, middle):
                        sizes = smaller
                    if sizes[name] > middle:
                        passing = middle
        return sizes

    def counter_example(self, a: Dim, b: Dim) -> Sizes | None:
        """Small valid sizes for which two dims differ. They are not 0, if that can be helped."""
        names = [name for name, leaf in self.symbols.items() if leaf in symbols_of(a, b)]
        if always(a, "==", b) or len(names) < len(symbols_of(a, b)):
            return None

        def differ(sizes: Sizes) -> bool:
            return evaluate(a - b, sizes) != 0

        generator, base = random.Random(0), self.near(1)
        for least in 1, 0:
            choices = [[size for size in (*self.edges(name), *_HUGE) if size >= least] for name in names]
            grid: Iterator[Sequence[int]] = itertools.product(*choices)
            if math.prod(map(len, choices)) > _MAX_SEARCH:
                grid = (list(map(generator.choice, choices)) for _ in range(_MAX_SEARCH))
            wanted = (base | dict(zip(names, point, strict=True)) for point in grid)
            for sizes in map(self.repaired, itertools.islice(filter(differ, wanted), _MAX_RESTARTS)):
                if sizes is not None and differ(sizes):
                    return self.shrunk(sizes, differ, least)
        return None


def nearest(leaf: Symbol, size: int) -> int:
    """The least size from this one on that the symbol can have, or else its greatest."""
    return int(min(max(-(-size // leaf.divisor), leaf.low), leaf.high)) * leaf.divisor


def number(dim: Dim, sizes: Mapping[str, int]) -> int:
    value = evaluate(dim, sizes)
    assert isinstance(value, int), f"{value} has no size"
    return value
