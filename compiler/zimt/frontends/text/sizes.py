"""The symbols of a text, its dims, and what it says about them."""

import ast
import math
from collections.abc import Callable

from zimt.frontends.text.attributes import read_keywords
from zimt.frontends.text.scanner import Expression, Place, TextError, located
from zimt.frontends.text.syntax import Declaration, Definition, Document
from zimt.graph.builder import MAX_RANK
from zimt.graph.printer import any_integer
from zimt.shapes import Constraint, Constraints, Dim, Shape, TensorType, substitute, symbols_of
from zimt.shapes.parsing import read_dim, read_shape
from zimt.shapes.proof import Relation

_RELATIONS: dict[type[ast.cmpop], Relation] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_PROPERTIES = {"least": int | float, "most": int, "multiple_of": int, "from_data": bool, "example": int}
_MAX_BYTES = 1 << 62


class Sizes:
    """Dims are read over the symbols as saved, which gives them their saved form. The user's facts apply after."""

    def __init__(self, document: Document, known: Constraints) -> None:
        """Declares the symbols. The user may add facts about those of `input_shapes` until `restore` is called."""
        self.known, self._document = known, document
        self._saved = Constraints()
        self._declared: dict[str, Dim] = {}  # without their divisors, so that each stands for the named size
        self._divisors: list[tuple[Dim, int, Place]] = []
        self.examples: dict[str, int] = {}
        for declaration in document.all("symbol"):
            with located(declaration.place):
                self._declare(declaration)
        self.input_shapes = [_shape(definition, self._input_symbol) for definition in document.graph.inputs]

    def restore(self) -> None:
        known = self.known
        if known.imposed or known.examples:  # the user's facts may rule the examples out
            self.examples.clear()
        for size, divisor, place in self._divisors:
            with located(place):
                known.restore_divisor(size, divisor)
        for declaration in self._document.all("imposed"):
            known.imposed.append(_constraint(declaration, _as_stated))
        for declaration in self._document.all("unstretched"):
            read_keywords(declaration.keywords, {})
            a, b = map(_as_stated, declaration.arguments)
            known.unstretched.append((a, b))

    def require(self, declaration: Declaration) -> None:
        with located(declaration.place):
            self.known.restore(_constraint(declaration, self.dim))

    def dim(self, expression: Expression) -> Dim:
        return self._with_facts(read_dim(expression.node, self._saved_symbol, expression.fault))

    def type(self, definition: Definition) -> TensorType:
        with located(definition.place):
            shape = tuple(map(self._with_facts, _shape(definition, self._saved_symbol)))
        if definition.dtype.itemsize * math.prod(size or 1 for size in shape if isinstance(size, int)) >= _MAX_BYTES:
            raise TextError(definition.shape.place, "the tensor is too large for 64-bit offsets")
        return TensorType(definition.dtype, shape)

    def _declare(self, declaration: Declaration) -> None:
        (expression,) = declaration.arguments
        match expression.node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                given = read_keywords(declaration.keywords, _PROPERTIES)
            case _:
                raise TextError(expression.place, "expected a name")
        least, most, divisor = given.get("least", 0), given.get("most", math.inf), given.get("multiple_of", 1)
        if name in self._declared:
            raise TextError(expression.place, f"the symbol {name!r} is declared twice")
        if name.startswith("stride ") and least == -math.inf:
            raise TextError(expression.place, f"the symbol {name!r} is kept for the strides of inputs")
        if not (isinstance(least, int) or least == -math.inf) or least > most or divisor < 1:
            raise TextError(declaration.place, "least is an integer up to most, or -inf, and multiple_of is positive")
        self._add(name, given.get("from_data", False), least, most)
        if divisor > 1:
            self._saved.restore_divisor(self._declared[name], divisor)
            self._divisors.append((self._declared[name], divisor, declaration.place))
        if "example" in given:
            self.examples[name] = given["example"]

    def _add(self, name: str, from_data: bool, least: float = 0, most: float = math.inf) -> None:
        (self.known.declare_from_data if from_data else self.known.declare)(name, least, most)
        self._declared[name] = self._saved.declare(name, least, most)

    def _input_symbol(self, name: str) -> Dim:
        if name not in self._declared:
            self._add(name, from_data=False)
        return self._declared[name]

    def _saved_symbol(self, name: str) -> Dim:
        if name not in self._declared:  # no input has it, so only data can give it
            self._add(name, from_data=True)
        return self._saved.resolve(self._declared[name])

    def _with_facts(self, dim: Dim) -> Dim:
        resolve = self.known.resolve
        now = {leaf: resolve(self._declared[leaf.name]) // leaf.divisor for leaf in symbols_of(dim)}
        return substitute(dim, {leaf: size for leaf, size in now.items() if size != leaf.dim})


def _shape(definition: Definition, declare: Callable[[str], Dim]) -> Shape:
    with located(definition.place):
        shape = read_shape(definition.shape.node, declare, definition.shape.fault)
    if len(shape) > MAX_RANK:
        raise TextError(definition.shape.place, f"the rank is {len(shape)}, but the limit is {MAX_RANK}")
    return shape


def _as_stated(expression: Expression) -> Dim:
    with located(expression.place):
        return read_dim(expression.node, any_integer, expression.fault)


def _constraint(declaration: Declaration, dim: Callable[[Expression], Dim]) -> Constraint:
    (expression,) = declaration.arguments
    with located(declaration.place):
        given = read_keywords(declaration.keywords, {"reason": str, "origin": str})
    match expression.node:
        case ast.Compare(left=left, ops=[relation], comparators=[right]) if type(relation) in _RELATIONS:
            a, b = (dim(expression._replace(node=side)) for side in (left, right))
            reason = given.get("reason", "a requirement does not hold")
            return Constraint(a, _RELATIONS[type(relation)], b, reason, given.get("origin", ""))
    raise TextError(expression.place, "expected a comparison of two sizes, such as n <= 512")
