"""Rewrites a graph by building it again under a set of rules."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable

from zimt.graph import Builder, Graph, Kind, Node, Primitive, Value
from zimt.graph.builder import Rewriter
from zimt.graph.verifier import same_type
from zimt.ops.elementwise import Function
from zimt.ops.folding import fold
from zimt.shapes import Constraints

# For a pass that has studied the whole old graph: given an old value and the new ones so far, its replacement or None.
Override = Callable[[Value, dict[Value, Value]], Value | None]


class Rules:
    """A pass. A rule sees a node whose operands are already rewritten, and gives a replacement or None.

    What a rule builds goes through the rules too, so one sweep is enough. Constants fold, equal nodes
    are shared and dead ones dropped along the way.
    """

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self._rules: defaultdict[object, list[Rewriter]] = defaultdict(list)

    def rule(self, *ops: type[Primitive] | Function) -> Callable[[Rewriter], Rewriter]:
        def register(rule: Rewriter) -> Rewriter:
            for op in ops:
                self._rules[op.name if isinstance(op, Function) else op].append(rule)
            return rule

        return register

    def _rewrite(self, node: Node) -> Value | None:
        for rule in (fold, *self._rules[type(node.op)], *self._rules[node.op.name]):
            replacement = rule(node)
            if replacement is not None:
                assert same_type(replacement.type, node.output.type, replacement.graph.constraints), rule.__name__
                return replacement
        return None

    def _may_change(self, node: Node) -> bool:
        if node.op.kind is Kind.HOST or self._rules[type(node.op)] or self._rules[node.op.name]:
            return True
        return any(node.op.with_dims(value.graph.constraints.resolve) is not node.op for value in node.outputs)

    def __call__(self, graph: Graph, known: Constraints | None = None, override: Override | None = None) -> Graph:
        """`known` may tell more about the sizes than the graph's own constraints."""
        if not override and known in (None, graph.constraints) and not any(map(self._may_change, graph.nodes)):
            return graph
        with Builder.like(graph, self._rewrite, known) as builder:
            resolve = builder.graph.constraints.resolve
            new = {
                old: builder.input(old.type, old.name, graph.layouts.get(position))
                for position, old in enumerate(graph.inputs)
            }
            for node in graph.nodes:
                bodies = {name: self(body, known) for name, body in vars(node.op).items() if isinstance(body, Graph)}
                op = dataclasses.replace(node.op, **bodies) if bodies else node.op
                builder.origin = node.origin
                chosen = override(node.output, new) if override and len(node.outputs) == 1 else None
                results = [chosen] if chosen else builder.add(op, [new[old] for old in node.inputs])
                new.update(zip(node.outputs, results, strict=True))
            rebuilt = builder.finish([new[old] for old in graph.outputs], graph.output_names)
        # Inferring the types again can replace a symbol that the ops built so far still hold.
        return rebuilt if rebuilt.constraints.resolve is resolve else self(rebuilt)
