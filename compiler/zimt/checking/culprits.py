"""Finds the first value that diverges, by compiling the program up to chosen values.

Making every value an output would undo the fusion in which most faults lie.
"""

from collections.abc import Callable, Collection

from zimt.graph import Builder, Graph, Kind, Value


def first_divergent(graph: Graph, wrong: Value, named: Collection[Value], diverges: Callable[[Value], bool]) -> Value:
    """A value that diverges, while the named ones that it is computed from do not. It bisects, as git does."""
    cleared: set[Value] = set()
    while True:
        earlier = _ancestors(wrong) - cleared - {wrong}
        suspects = [x for node in graph.nodes if node.inputs for x in node.outputs if x in earlier and x in named]
        if not suspects:
            return wrong
        middle = suspects[len(suspects) // 2]
        if diverges(middle):
            wrong = middle
        else:
            cleared |= _ancestors(middle)


def _ancestors(value: Value) -> set[Value]:
    """With the value itself."""
    found, pending = {value}, [value]
    while pending:
        new = set(pending.pop().operands) - found
        found |= new
        pending += new
    return found


def up_to(graph: Graph, last: Value) -> Graph:
    """The graph that takes the same inputs, and gives only this value."""
    with Builder(graph.constraints) as builder:
        new = {old: builder.input(old.type, old.name) for old in graph.inputs}
        for node in graph.nodes:
            if last in new:
                break
            if node.op.kind is not Kind.WRITE:
                builder.origin = node.origin
                new.update(zip(node.outputs, builder.add(node.op, [new[old] for old in node.inputs]), strict=True))
        return builder.finish([new[last]])
