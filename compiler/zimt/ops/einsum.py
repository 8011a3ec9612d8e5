"""Sums of products over labelled axes."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from zimt.errors import ShapeError
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.matrices import diagonal
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.views import reshape, squeeze, transpose
from zimt.shapes import Dim, dtypes, product

Labels: TypeAlias = Sequence[Hashable]


class _Term(NamedTuple):
    value: Value
    labels: Labels

    def arranged(self, groups: Sequence[Labels]) -> Value:
        """One axis for each group of labels. A label that the term lacks has size 1."""
        sizes = dict(zip(self.labels, self.value.shape, strict=True))
        ordered = transpose(self.value, [self.labels.index(x) for group in groups for x in group if x in sizes])
        return reshape(ordered, [product(sizes.get(label, 1) for label in group) for group in groups])

    def summed(self, kept: Labels) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        total = reduce("max" if self.value.dtype == dtypes.boolean else "add", self.value, axes)
        return _Term(total, [label for label in self.labels if label in kept])


def parse(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result. Axes under an ellipsis are numbered from its end."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text) for text in (*texts, right)):
        raise ShapeError(f"{equation!r} is not an einsum equation")
    if len(texts) != len(ranks):
        raise ShapeError(f"{equation!r} is for {len(texts)} operands, not {len(ranks)}")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))

    def labels(text: str, count: int) -> Labels:
        before, ellipsis, after = text.partition("...")
        if count < 0 or (count and not ellipsis):
            raise ShapeError(f"{text!r} does not describe {len(before + after) + count} axes")
        return [*before, *range(-count, 0), *after]

    inputs, output = list(map(labels, texts, hidden)), labels(right, max(hidden))
    if len(set(output)) < len(output) or not set(output) <= set(itertools.chain(*inputs)):
        raise ShapeError(f"each letter of {right!r} must appear there once, and in an operand")
    return inputs, output


def einsum(equation: str, operands: Sequence[Value]) -> Value:
    return contract(operands, *parse(equation, [x.rank for x in operands]))


def contract(operands: Sequence[Value], inputs: Sequence[Labels], output: Labels) -> Value:
    """The operands have one dtype. Axes with the same label broadcast."""
    known = constraints()
    terms = [_without_repeats(e.widen(x), list(labels)) for x, labels in zip(operands, inputs, strict=True)]
    sizes: dict[Hashable, Dim] = {}
    for term in terms:
        for label, size in zip(term.labels, term.value.shape, strict=True):
            sizes[label] = known.broadcast(sizes.get(label, 1), size)
    terms = [_without_stretched(term, sizes) for term in terms]
    while len(terms) > 1:
        a, b = min(itertools.combinations(terms, 2), key=lambda pair: _cost(pair[0], pair[1], terms, output))
        product_term = _multiplied(a, b, _needed_after(a, b, terms, output))
        terms = [product_term, *(term for term in terms if term is not a and term is not b)]
    return e.cast(terms[0].summed(output).arranged([[label] for label in output]), operands[0].dtype)


def _without_repeats(x: Value, labels: list[Hashable]) -> _Term:
    for first, second in itertools.combinations(range(x.rank), 2):
        if labels[first] == labels[second]:
            constraints().require(x.shape[first], "==", x.shape[second], "axes with one letter differ in size")
            others = [label for axis, label in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(diagonal(x, first, second), [*others, labels[first]])
    return _Term(x, labels)


def _without_stretched(term: _Term, sizes: dict[Hashable, Dim]) -> _Term:
    x, resolve = term.value, constraints().resolve
    axes = [axis for axis, label in enumerate(term.labels) if x.shape[axis] == 1 != resolve(sizes[label])]
    return _Term(squeeze(x, axes), [label for axis, label in enumerate(term.labels) if axis not in axes])


def _needed_after(a: _Term, b: _Term, terms: Sequence[_Term], output: Labels) -> Labels:
    """The labels of the pair's product: the output's first, in its order."""
    others = (label for term in terms if term is not a and term is not b for label in term.labels)
    return [label for label in dict.fromkeys([*output, *others]) if label in a.labels or label in b.labels]


def _cost(a: _Term, b: _Term, terms: Sequence[_Term], output: Labels) -> tuple[int, int]:
    """Sizes are symbolic, so ranks stand for them: that of the loop nest, then that of its result."""
    return len({*a.labels, *b.labels}), len(_needed_after(a, b, terms, output))


def _multiplied(a: _Term, b: _Term, kept: Labels) -> _Term:
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    inner = [label for label in a.labels if label not in kept]
    rows, columns = ([label for label in kept if label not in other.labels] for other in (b, a))
    if not (inner and rows and columns and a.value.dtype in dtypes.FLOATS):
        larger, smaller = (a, b) if a.value.rank >= b.value.rank else (b, a)
        labels = list(dict.fromkeys([*larger.labels, *smaller.labels])) if inner else kept
        multiply = e.minimum if a.value.dtype == dtypes.boolean else e.mul
        return _Term(multiply(*(term.arranged([[label] for label in labels]) for term in (a, b))), labels).summed(kept)
    if kept.index(rows[-1]) > kept.index(columns[-1]):
        a, b, rows, columns = b, a, columns, rows
    # Free axes before the last row axis stay batch axes, as in `a @ b`, so that no reshape hides attention.
    columns = [label for label in columns if kept.index(label) > kept.index(rows[-1])]
    batch = [label for label in kept if label != rows[-1] and label not in columns]
    apart = [[label] for label in batch]
    result = matmul(a.arranged([*apart, rows[-1:], inner]), b.arranged([*apart, inner, columns]))
    shape = [*result.shape[:-1], *(b.value.shape[b.labels.index(label)] for label in columns)]
    return _Term(reshape(result, shape), [*batch, rows[-1], *columns])
