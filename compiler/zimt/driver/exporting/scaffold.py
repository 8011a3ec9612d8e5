"""The C around an export's generated code, from the templates."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import zimt_templates

from zimt.graph import Graph
from zimt.shapes import Dim, Symbol, substitute, symbols_of

_TEMPLATES = Path(zimt_templates.__file__).parent
_KINDS = {"b": "ZIMT_BOOL", "i": "ZIMT_INT", "u": "ZIMT_UINT", "f": "ZIMT_FLOAT"}
_SHARED_FUNCTIONS = ("zimt_allocate", "zimt_release", "zimt_idle_bytes", "zimt_usable_cpus", "zimt_parallel_for")
_EXAMPLE_SIZE = 4


def template_text(name: str) -> str:
    return (_TEMPLATES / name).read_text()


def runtime_sources(prefix: str, common: Sequence[str], for_cuda: Sequence[str]) -> dict[str, str]:
    """Models in one program share the allocator and the thread pool. The rest may differ between releases of zimt,
    so its names get the model's prefix."""
    texts = {name: template_text(name) for name in common} | {name: template_text(f"cuda/{name}") for name in for_cuda}
    headers = "".join(text for name, text in texts.items() if name.endswith(".h"))
    names = sorted(set(chain(*re.findall(r"\b(zimt_\w+)\(|extern \w+ (\w+);", headers))) - {"", *_SHARED_FUNCTIONS})
    renamed = "".join(f"\n#define {name} {prefix}_{name}" for name in names)
    texts["zimt_host.h"] = texts["zimt_host.h"].replace('"zimt_abi.h"', f'"../zimt_abi.h"\n{renamed}')
    return dict(sorted(texts.items(), key=lambda item: item[0].endswith(".c")))  # the headers first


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
