"""Finds the values that no reference can repeat. Only their types are compared."""

from zimt.graph import Graph, Kind, Node, Value
from zimt.shapes import Dim, Symbol, symbols_of
from zimt.shapes.dim import SEED

_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")


def unrepeatable(graph: Graph, in_another_engine: bool) -> set[Value]:
    """Another engine has its own generator, so there a seed does not help."""
    known = graph.constraints
    values: set[Value] = set()
    symbols = {SEED}

    def symbols_in(node: Node) -> set[Symbol]:
        found: set[Symbol] = set()

        def note(dim: Dim) -> Dim:
            found.update(symbols_of(known.resolve(dim)))
            return dim

        node.op.with_dims(note)
        return found

    def is_random(node: Node) -> bool:
        nested = (inner for body in vars(node.op).values() if isinstance(body, Graph) for inner in body.nodes)
        return (
            not values.isdisjoint(node.inputs)
            or not symbols.isdisjoint(symbols_in(node))
            or (in_another_engine and node.origin.op.startswith(_RANDOM_OPS))
            or any(map(is_random, nested))
        )

    for node in filter(is_random, graph.nodes):
        values.update(node.outputs)
        if node.op.kind is Kind.HOST:  # it may bind a size
            symbols.update(leaf for leaf in symbols_in(node) if known.depends_on_data(leaf.dim))
    return values
