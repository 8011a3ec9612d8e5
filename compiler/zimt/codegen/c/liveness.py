"""Which ops and values of a function matter. A C compiler warns about the others."""

from collections import defaultdict
from collections.abc import Container, Iterable

from zimt.kernel.ir import Block, Function, Op, Val


class Liveness:
    """An op is live if it has an effect or a live result. The `removable` opcodes have no effect."""

    def __init__(self, function: Function, removable: Container[str]) -> None:
        self._removable = removable
        self._needs: defaultdict[Op | Val, list[tuple[Op | Val, Block | None]]] = defaultdict(list)
        self._pending: list[Op | Val] = []
        self._visit(function.body, None)
        self._live = set(self._pending)
        self._readers: defaultdict[Op | Val, list[Block]] = defaultdict(list)
        while self._pending:
            for needed, reader in self._needs[self._pending.pop()]:
                if reader:
                    self._readers[needed].append(reader)
                if needed not in self._live:
                    self._live.add(needed)
                    self._pending.append(needed)

    def __contains__(self, item: Op | Val) -> bool:
        return item in self._live

    def is_fleeting(self, value: Val) -> bool:
        """Whether it is read once, and by the block that defines it."""
        return value.constant is None and self._readers[value] == [value.block]

    def _need(self, item: Op | Val, needed: Iterable[Op | Val], reader: Block | None = None) -> None:
        """`reader` is the block whose text will name the values, if any does."""
        self._needs[item] += ((other, reader) for other in needed)

    def _visit(self, block: Block, parent: Op | None) -> None:
        for op in block.ops:
            self._need(op, [parent] if parent else [])
            for result in op.results:
                self._need(result, [op])
            if op.opcode == "if":
                self._need(op, op.operands, block)
                for arm in op.blocks:
                    for result, value in zip(op.results, arm.yields, strict=True):
                        self._need(result, [value], arm)
            elif op.opcode in ("for", "while"):
                self._visit_loop(op, block)
            else:
                self._need(op, op.operands, block)
                if op.opcode not in self._removable:
                    self._pending.append(op)
            for inner in op.blocks:
                self._visit(inner, op)

    def _visit_loop(self, op: Op, block: Block) -> None:
        (body,) = op.blocks
        counted = op.opcode == "for"
        self._need(op, op.operands[:3] if counted else body.params[:1], body)
        carried = zip(body.params[counted:], op.operands[3 * counted :], body.yields, op.results, strict=True)
        for param, first, following, result in carried:
            self._need(result, [param])
            self._need(param, [first], block)
            self._need(param, [following], body)
