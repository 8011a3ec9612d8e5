"""A graph as text. Values are numbered as they are printed."""

import itertools
import textwrap
from typing import Any

import numpy as np

from zimt.graph.core import Graph, Value
from zimt.shapes.dtypes import NAMES


def format_graph(graph: Graph) -> str:
    names: dict[Value, str] = {}
    numbers = itertools.count()

    def define(value: Value) -> str:
        names[value] = f"%{next(numbers)}"
        return f"{names[value]}: {value.type}"

    lines = [f"graph({', '.join(map(define, graph.inputs))}):"]
    for node in graph.nodes:
        attributes = node.op.with_dims(graph.constraints.resolve).attributes()
        bodies = {name: value for name, value in attributes.items() if isinstance(value, Graph)}
        arguments = [names[value] for value in node.inputs]
        arguments += [f"{name}={_format(value)}" for name, value in attributes.items() if name not in bodies]
        results = ", ".join(map(define, node.outputs))
        lines.append(f"  {results}{' = ' * bool(results)}{node.op.name}({', '.join(arguments)})")
        lines += [textwrap.indent(f"{name} = {body}", "    ") for name, body in bodies.items()]
    lines.append(f"  return {', '.join(names[value] for value in graph.outputs)}")
    return "\n".join(lines)


def _format(attribute: Any) -> str:
    return NAMES[attribute] if isinstance(attribute, np.dtype) else repr(attribute)
