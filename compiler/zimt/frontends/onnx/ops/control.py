"""Control flow."""

from collections.abc import Callable, Sequence

from zimt.frontends.onnx.arguments import require_count
from zimt.frontends.onnx.registry import op
from zimt.graph import Value
from zimt.ops.control import cond

Branch = Callable[[], Sequence[Value]]


@op("If")
def branch(condition: Value, then_branch: Branch, else_branch: Branch, outputs: int) -> list[Value]:
    results = cond(condition, then_branch, else_branch)
    require_count("a branch's results", results, outputs)
    return results
