"""The grammar. It gives a tree in which every part keeps its place, and no name is looked up yet."""

import ast
from collections import deque
from collections.abc import Callable, Container
from typing import NamedTuple, TypeAlias, TypeVar

from zimt.frontends.text.scanner import WORD, Expression, Line, Place, TextError
from zimt.graph.printer import FORMAT_VERSION
from zimt.shapes.dtypes import DType
from zimt.shapes.parsing import read_dtype

T = TypeVar("T")
Keywords: TypeAlias = dict[str, Expression]

_MAX_NESTING = 32
_KEYWORD = rf"({WORD})[ \t]*=(?!=)"
_DECLARATIONS = {"weights": 1, "symbol": 1, "imposed": 1, "unstretched": 2}  # how many unnamed arguments each has


class Use(NamedTuple):
    """`%3`, and after `return` perhaps `%3 {name='logits'}`."""

    name: str
    place: Place
    notes: Keywords


class Definition(NamedTuple):
    """`%3: f32[n, 64] {name='weight'}`"""

    name: str
    place: Place
    dtype: DType
    shape: Expression
    notes: Keywords


class Declaration(NamedTuple):
    """`symbol(n, most=512)`"""

    kind: str
    place: Place
    arguments: list[Expression]
    keywords: Keywords


class Statement(NamedTuple):
    """`%4: f32[n, 1] = reduce(%3, combine='add', axes=(1,)) {op='sum'}`, with the bodies on the lines below."""

    results: list[Definition]
    op: str
    place: Place
    operands: list[Use]
    attributes: Keywords
    notes: Keywords
    bodies: dict[str, "Block"]


class Block(NamedTuple):
    """From `graph(...):` to its `return`."""

    place: Place
    inputs: list[Definition]
    requirements: list[Declaration]
    statements: list[Statement]
    outputs: list[Use]


class Document(NamedTuple):
    declarations: list[Declaration]
    graph: Block

    def all(self, kind: str) -> list[Declaration]:
        return [declaration for declaration in self.declarations if declaration.kind == kind]


def parse_document(text: str) -> Document:
    return _Parser(text).document()


def parse_declarations(text: str) -> list[Declaration]:
    """Only what stands before the graph."""
    return _Parser(text).declarations()


class _Parser:
    def __init__(self, text: str) -> None:
        rows = text.removeprefix("\ufeff").split("\n")
        lines = (Line(row.rstrip("\r"), number) for number, row in enumerate(rows, 1))
        self._lines = deque(line for line in lines if not line.is_finished)
        self._end = Place(len(rows), len(rows[-1]) + 1)

    def document(self) -> Document:
        declarations = self.declarations()
        graph = self._block(self._next("a graph"), 0)
        if self._lines:
            raise TextError(self._lines[0].place, "there is more text after the graph's return")
        return Document(declarations, graph)

    def declarations(self) -> list[Declaration]:
        if self._sees(r"zir\b"):
            _check_version(self._lines.popleft())
        declarations = []
        while kind := next((kind for kind in _DECLARATIONS if self._sees(rf"{kind}\b")), None):
            declarations.append(_declaration(self._lines.popleft(), _DECLARATIONS[kind]))
        return declarations

    def _sees(self, pattern: str) -> bool:
        return bool(self._lines and self._lines[0].sees(pattern))

    def _next(self, what: str) -> Line:
        if not self._lines:
            raise TextError(self._end, f"expected {what}, but the text ends")
        return self._lines.popleft()

    def _block(self, line: Line, depth: int) -> Block:
        place = line.place
        if depth > _MAX_NESTING:
            raise TextError(place, f"bodies are nested more than {_MAX_NESTING} deep")
        line.expect(r"graph[ \t]*\(", "'graph('")
        inputs = _listed(line, lambda: _definition(line), ")")
        line.expect(":", "':'")
        line.finish()
        requirements, statements = [], []
        while not (line := self._next("'return'")).take(r"return\b"):
            if line.sees(r"require\b"):
                requirements.append(_declaration(line, 1))
            else:
                statements.append(self._statement(line, depth))
        outputs = [] if line.is_finished else _separated(line, lambda: _use(line)._replace(notes=_notes(line)))
        line.finish()
        return Block(place, inputs, requirements, statements, outputs)

    def _statement(self, line: Line, depth: int) -> Statement:
        results = _separated(line, lambda: _definition(line)) if line.sees("%") else []
        if results:
            line.expect("=", "'='")
        place = line.place
        op, operands, attributes = _call(line, lambda: _use(line))
        statement = Statement(results, op, place, operands, attributes, _notes(line), {})
        line.finish()
        while self._sees(_KEYWORD):
            line = self._lines.popleft()
            name = _new_keyword(line, statement.bodies)
            statement.bodies[name] = self._block(line, depth + 1)
        return statement


def _check_version(line: Line) -> None:
    line.take("zir")
    place, version = line.place, int(line.expect(r"[1-9]\d{0,8}\b", "a format version"))
    if version > FORMAT_VERSION:
        cause = f"this is format version {version}, but this zimt reads up to version {FORMAT_VERSION}; upgrade zimt"
        raise TextError(place, cause)
    line.finish()


def _declaration(line: Line, count: int) -> Declaration:
    place = line.place
    kind, arguments, keywords = _call(line, line.expression)
    line.finish()
    if len(arguments) != count:
        raise TextError(place, f"the number of unnamed arguments is {len(arguments)}, but {kind} takes {count}")
    return Declaration(kind, place, arguments, keywords)


def _call(line: Line, argument: Callable[[], T]) -> tuple[str, list[T], Keywords]:
    name = line.expect(WORD, "the name of an op")
    line.expect(r"\(", "'('")
    arguments: list[T] = []
    keywords: Keywords = {}
    _listed(line, lambda: _keyword(line, keywords) if line.sees(_KEYWORD) else arguments.append(argument()), ")")
    return name, arguments, keywords


def _use(line: Line) -> Use:
    place = line.place
    return Use(line.expect(r"%(\w+)", "a value such as %0"), place, {})


def _definition(line: Line) -> Definition:
    name, place, _ = _use(line)
    line.expect(":", "':' and a type")
    type_place = line.place
    word = line.expect(WORD, "a type such as f32[n, 64]")
    dtype = read_dtype(ast.Name(word), lambda _, cause: TextError(type_place, cause))
    return Definition(name, place, dtype, line.expression("sizes in square brackets"), _notes(line))


def _notes(line: Line) -> Keywords:
    notes: Keywords = {}
    if line.take(r"\{"):
        _listed(line, lambda: _keyword(line, notes), "}")
    return notes


def _keyword(line: Line, keywords: Keywords) -> None:
    name = _new_keyword(line, keywords)
    keywords[name] = line.expression()


def _new_keyword(line: Line, taken: Container[str]) -> str:
    place, name = line.place, line.expect(_KEYWORD, "a name and '='")
    if name in taken:
        raise TextError(place, f"{name} is given twice")
    return name


def _separated(line: Line, item: Callable[[], T]) -> list[T]:
    items = [item()]
    while line.take(","):
        items.append(item())
    return items


def _listed(line: Line, item: Callable[[], T], closer: str) -> list[T]:
    items = [] if line.sees(rf"\{closer}") else _separated(line, item)
    line.expect(rf"\{closer}", f"',' or '{closer}'")
    return items
