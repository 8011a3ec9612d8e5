"""The C around an export's generated code, from the templates."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import zimt_templates

from zimt.graph import Graph
from zimt.shapes import Dim, Symbol, substitute, symbols_of

_TEMPLATES = Path(zimt_templates.__file__).parent
_KINDS = {"b": "ZIMT_BOOL", "i": "ZIMT_INT", "u": "ZIMT_UINT", "f": "ZIMT_FLOAT"}
_EXAMPLE_SIZE = 4


def template_text(name: str) -> str:
    return (_TEMPLATES / name).read_text()


def render(name: str, facts: Mapping[str, Any]) -> str:
    return _environment().get_template(f"export/{name}.j2").render(facts)


def example_sizes(graph: Graph) -> list[Sequence[Dim]]:
    def example(leaf: Symbol) -> int:
        return int(max(leaf.low, min(leaf.high, _EXAMPLE_SIZE)))

    return [[substitute(size, {x: example(x) for x in symbols_of(size)}) for size in x.shape] for x in graph.inputs]


def _escaped(text: str) -> str:
    """The text's UTF-8, in a form that ends no string or comment and starts no trigraph."""
    harmful = rb"""[^ -~]|["\\?]|\*(?=/)|(?<=/)\*"""
    return re.sub(harmful, lambda match: b"\\%03o" % match[0][0], text.encode(errors="replace")).decode()


def _dtype(dtype: np.dtype[Any]) -> str:
    return f"{_KINDS.get(dtype.kind, 'ZIMT_BFLOAT')} + {dtype.itemsize}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "quoted": lambda text: f'"{_escaped(text)}"',
        "commented": _escaped,
        "dtype": _dtype,
        "fixed_size": lambda text: text if text.isascii() and text.isdecimal() else -1,
    }
    return environment
