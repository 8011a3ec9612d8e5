"""Takes one line apart from left to right. Python's parser reads the expressions in it; nothing is evaluated."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from zimt.errors import ZimtError

WORD = r"[A-Za-z_]\w*"

_ESCAPE = r"""\\[\\'"nrtxuU]"""
_TOKEN = re.compile(
    rf"""[ \t]*(
        '(?:[^'\\]|{_ESCAPE})*+' | "(?:[^"\\]|{_ESCAPE})*+"
        | (?>0x[0-9a-fA-F]+ | (?:\d+\.?\d* | \.\d+)(?:[eE][-+]?\d+)?) (?![\w.])
        | (?>{WORD}) (?!['"])
        | [=!<>]= | // | \.\.\. | [-+*%<>,()\[\]]
    )""",
    re.VERBOSE | re.ASCII,
)
_BLANKS = re.compile(r"[ \t]*")


class Place(NamedTuple):
    line: int
    column: int  # in characters, from 1


class TextError(Exception):
    """A fault at a place. Whoever knows the file's name turns it into a `ModelFileError`."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{place.line}:{place.column}: {cause}")


@contextmanager
def located(place: Place) -> Iterator[None]:
    """Blame a place for what goes wrong inside."""
    try:
        yield
    except ZimtError as error:
        raise TextError(place, str(error)) from None
    except (RecursionError, OverflowError):
        raise TextError(place, "an expression is too large or too deeply nested") from None


class Expression(NamedTuple):
    node: ast.expr
    source: str
    place: Place

    def fault(self, node: ast.expr, cause: str) -> TextError:
        """At a part of the expression."""
        before = self.source.encode()[: node.col_offset].decode()
        return TextError(Place(self.place.line, self.place.column + len(before)), cause)


class Line:
    def __init__(self, text: str, number: int) -> None:
        self._text, self._number, self._at = text, number, 0
        self._advance(0)

    @property
    def place(self) -> Place:
        return Place(self._number, self._at + 1)

    @property
    def is_finished(self) -> bool:
        return self._text[self._at : self._at + 1] in ("", "#")

    def sees(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern, re.ASCII).match(self._text, self._at)

    def take(self, pattern: str) -> str | None:
        """What the pattern's first group, or else all of it, matches here."""
        match = self.sees(pattern)
        if match is None:
            return None
        self._advance(match.end())
        return match[match.lastindex or 0]

    def expect(self, pattern: str, what: str) -> str:
        taken = self.take(pattern)
        if taken is None:
            raise self._unexpected(what)
        return taken

    def finish(self) -> None:
        if not self.is_finished:
            raise self._unexpected("the end of the line")

    def expression(self, what: str = "a value") -> Expression:
        """Up to a comma or a closing bracket that is not its own."""
        start, place, depth = self._at, self.place, 0
        while (token := _TOKEN.match(self._text, self._at)) and (depth or token[1] not in (",", ")", "]")):
            depth += (token[1] in ("(", "[")) - (token[1] in (")", "]"))
            self._advance(token.end())
        if self.sees("['\"]"):
            raise TextError(self.place, "the string is not closed, or has an unknown escape")
        if depth or self._at == start:
            raise self._unexpected("a closing bracket" if depth else what)
        source = self._text[start : self._at]
        try:
            return Expression(ast.parse(source, mode="eval").body, source, place)
        except SyntaxError as error:
            column = place.column + min(max((error.offset or 1) - 1, 0), len(source))
            raise TextError(Place(place.line, column), error.msg) from None
        except ValueError as error:
            raise TextError(place, str(error)) from None
        except (RecursionError, MemoryError):
            raise TextError(place, "the expression is too deeply nested") from None

    def _advance(self, end: int) -> None:
        blanks = _BLANKS.match(self._text, end)
        self._at = blanks.end() if blanks else end

    def _unexpected(self, what: str) -> TextError:
        found = "the end of the line" if self.is_finished else repr(self._text[self._at : self._at + 16])
        return TextError(self.place, f"expected {what}, but found {found}")
