"""Rewrites the table of ops in docs/onnx.md, from the converters and the installed onnx package.

python tools/op_table.py
"""

import re
from collections import defaultdict
from pathlib import Path

import onnx

import zimt.frontends.onnx.building  # noqa: F401  (fills the table)
from zimt.frontends.onnx.functions import has_body
from zimt.frontends.onnx.registry import CONVERTERS

PAGE = Path(__file__).parents[1] / "docs" / "onnx.md"
_TABLE = re.compile(r"(?<=<!-- tools/op_table.py writes this table -->\n)(.+\n)+")


def _row_of(op_type: str, schema: onnx.defs.OpSchema | None) -> str:
    if op_type in CONVERTERS:
        return "With a rule of their own"
    takes_sequences = schema is not None and "Sequence" in schema.name
    is_expanded = has_body(op_type, onnx.defs.onnx_opset_version()) and not takes_sequences
    return "Through the body that ONNX gives them" if is_expanded else "Refused"


def table() -> str:
    schemas = {f"{x.domain}.{x.name}".lstrip("."): x for x in onnx.defs.get_all_schemas()}
    rows = defaultdict(list)
    for op_type in sorted({*schemas, *CONVERTERS}):
        domain, _, name = op_type.rpartition(".")
        rows[domain or "ai.onnx", _row_of(op_type, schemas.get(op_type))].append(name)
    order = sorted(sorted(rows, key=lambda row: row[1], reverse=True), key=lambda row: row[0])
    lines = [f"| `{domain}` | {support} | {' '.join(rows[domain, support])} |\n" for domain, support in order]
    return f"| Domain | Support in onnx {onnx.__version__} | Ops |\n|---|---|---|\n{''.join(lines)}"


if __name__ == "__main__":
    PAGE.write_text(_TABLE.sub(table(), PAGE.read_text()))
