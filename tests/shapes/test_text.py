"""Printing and parsing of dims and types."""

import ast
import math
import random

import pytest

from dim_helpers import as_dim, as_integer, assignments, defined, random_expression
from zimt.errors import ZimtError
from zimt.shapes import Symbol, TensorType, dtypes, evaluate, symbol
from zimt.shapes.parsing import parse_type, read_dim
from zimt.shapes.printing import format_dim, quoted


@pytest.mark.parametrize(
    "text",
    [
        "f32[]",
        "bf16[batch, past + seq, 64]",
        "bool[2*m*n, n - 1]",
        "i64[n//2, n % 4, (n + 1)//2]",
        "u8[min(n, 512), max(m, n), max(n - 3, 0)]",
    ],
)
def test_prints_as_written(text):
    assert str(parse_type(text, symbol)) == text


def test_a_negated_quotient_keeps_its_brackets():
    assert str(-(symbol("n") // 2)) == "-(n//2)"


@pytest.mark.parametrize("seed", range(4))
def test_printed_dims_read_back(seed):
    rng = random.Random(seed)
    grid = assignments(n=[0, 1, 2, 5, 12], m=[0, 1, 3, 8])
    for _ in range(150):
        expression = random_expression(rng, "nm", 3)
        dim = as_dim(expression, {"n": symbol("n"), "m": symbol("m")})
        text = str(TensorType(dtypes.f32, (dim,)))
        usable = defined(rng.sample(grid, 8), expression)
        if len(text) < 1000 and any(as_integer(expression, sizes) >= 0 for sizes in usable):
            (read,) = parse_type(text, symbol).shape
            for sizes in usable:
                assert evaluate(read, sizes) == as_integer(expression, sizes), (expression, text)


@pytest.mark.parametrize("seed", range(4))
def test_printed_dims_read_back_in_the_same_form(seed):
    rng = random.Random(seed)
    symbols = {
        "n": symbol("n"),
        "it's (m)": symbol("it's (m)", 1, 40),
        "if": symbol("if", -math.inf),
        "k": 4 * Symbol.of("k", 0, math.inf, 4).dim,
    }
    for _ in range(300):
        dim = as_dim(random_expression(rng, list(symbols), 3), symbols)
        text = format_dim(dim, quoted)
        assert read_dim(ast.parse(text, mode="eval").body, symbols.get, lambda _, cause: ValueError(cause)) == dim, text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("f33[2]", "the dtype"),
        ("f32[2", "not a list"),
        ("f32[2][3]", "not a list"),
        ("f32[2.5]", "2.5 is not a size"),
        ("f32[n**2]", "is not a size"),
        ("f32[open(n, m)]", "is not a size"),
        ("f32[-1]", "negative"),
        ("f32[" + "1, " * 400 + "]", "longer than"),
    ],
    ids=lambda text: text[:16],
)
def test_malformed_type(text, cause):
    with pytest.raises(ZimtError, match=cause):
        parse_type(text, symbol)
