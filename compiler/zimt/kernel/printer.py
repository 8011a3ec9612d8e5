"""Kernel IR as text, for people."""

from collections.abc import Iterable, Iterator

from zimt.kernel.ir import Block, Function, Val


def format_function(function: Function) -> str:
    names: dict[Val, str] = {}

    def define(values: Iterable[Val]) -> str:
        return ", ".join(f"{names.setdefault(value, f'%{len(names)}')}: {value.type}" for value in values)

    def use(values: Iterable[Val]) -> list[str]:
        return [names[value] if value.constant is None else repr(value.constant) for value in values]

    def lines(block: Block) -> Iterator[str]:
        indent = "  " * (block.depth + 1)
        for op in block.ops:
            arguments = use(op.operands) + ([] if op.detail is None else [str(op.detail)])
            yield f"{indent}{define(op.results)}{' = ' * bool(op.results)}{op.opcode}({', '.join(arguments)})"
            for position, inner in enumerate(op.blocks):
                if inner.ops or inner.yields:
                    yield f"{indent}{'else' if position else 'do'} {define(inner.params)}".rstrip()
                    yield from lines(inner)
        if block.yields:
            yield f"{indent}yield {', '.join(use(block.yields))}"

    return "\n".join([f"{function.name}({define(function.body.params)}):", *lines(function.body)])
