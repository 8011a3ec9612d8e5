"""Checks that each symbol has a value wherever it is used, as the entry function will bind them.

This comes last, since any op may still replace a symbol.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from zimt.frontends.text.scanner import Place, TextError
from zimt.graph import Graph, Node, Value
from zimt.ops.control import BindDim, Resizing, ResizingWhile
from zimt.shapes import Dim, Symbol, symbols_of
from zimt.shapes.dim import SEED, slope


def check_scopes(graph: Graph, places: Mapping[Node | Value, Place]) -> None:
    scopes = _Scopes(places)
    for value in graph.inputs:
        for size in value.shape:
            scopes.offer(size, places[value])
    scopes.walk(graph)
    for value in graph.inputs:
        scopes.use(value.shape, places[value])


class _Scopes:
    def __init__(self, places: Mapping[Node | Value, Place]) -> None:
        self._places = places
        self._bound: dict[Symbol, None] = {SEED: None}  # in order, so that those of a body are the last
        self._expired: set[Symbol] = set()
        self._waiting: defaultdict[Symbol, list[Dim]] = defaultdict(list)

    def offer(self, size: Dim, place: Place) -> None:
        """The size's value is now known, which binds its one free symbol. With several it waits."""
        sizes = [size]
        for dim in sizes:
            free = [leaf for leaf in symbols_of(dim) if leaf not in self._bound]
            if len(free) == 1 and isinstance(slope(dim, free[0]), int):
                if free[0] in self._expired:  # its constraints are checked where it is first bound, and only there
                    raise TextError(place, f"the symbol {free[0].name!r} is already bound in another body")
                self._bound[free[0]] = None
                sizes += self._waiting.pop(free[0], [])
            elif dim is size:
                for leaf in free:
                    self._waiting[leaf].append(dim)

    def use(self, dims: Iterable[Dim], place: Place) -> None:
        if free := sorted(leaf.name for leaf in symbols_of(*dims) if leaf not in self._bound):
            raise TextError(place, f"no input or earlier bind_dim gives the symbol {free[0]!r} a value here")

    def walk(self, graph: Graph) -> None:
        resolve = graph.constraints.resolve
        for node in graph.nodes:
            place = self._places[node]
            if isinstance(node.op, BindDim) and not node.op.complaint:
                self.offer(resolve(node.op.dim), place)
            for body in vars(node.op).values():
                if isinstance(body, Graph):
                    self._walk_body(body, node, place)
            if isinstance(node.op, Resizing):
                self._bind_shapes(node.outputs, place)
            self.use(map(resolve, _dims_of(node)), place)

    def _bind_shapes(self, values: Iterable[Value], place: Place) -> None:
        for value in values:
            for size in value.shape:
                self.offer(size, place)

    def _walk_body(self, body: Graph, node: Node, place: Place) -> None:
        outer, results = len(self._bound), [size for value in body.outputs for size in value.shape]
        self.use((size for value in node.inputs for size in value.shape), place)
        if isinstance(node.op, ResizingWhile):
            self._bind_shapes(body.inputs[: len(body.outputs)], place)
        self.use((size for value in body.inputs for size in value.shape), place)
        self.walk(body)
        self.use(results, place)
        while len(self._bound) > outer:
            self._expired.add(self._bound.popitem()[0])
        if not isinstance(node.op, Resizing):
            self.use(results, place)


def _dims_of(node: Node) -> list[Dim]:
    dims = [size for value in (*node.inputs, *node.outputs) for size in value.shape]

    def note(dim: Dim) -> Dim:
        dims.append(dim)
        return dim

    node.op.with_dims(note)
    return dims
