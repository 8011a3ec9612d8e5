"""Every fault in a text is refused with its line and column, and no text reaches outside its buffers."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

from compile_helpers import compile_graph
from text_helpers import load
from zimt.errors import InputError, ModelFileError
from zimt.frontends.text import parse_graph
from zimt.graph import verify
from zimt.graph.printer import dump_graph

STORED = Path(__file__).parents[2] / "data" / "format1" / "model.zir"
INPUTS = "graph(%x: f32[4, 6], %v: f32[n], %i: i64[], %c: bool[]):"
PASS_ON = "graph(%0: f32[n]):\nreturn %0"
FIND_K = "graph(%0: i64[]):\nbind_dim(%0, dim=k)\nreturn"


def assert_refused(marked, cause):
    """The text has a ^ where the error must point."""
    before = marked[: marked.index("^")].split("\n")
    with pytest.raises(ModelFileError, match=f"^<text>:{len(before)}:{len(before[-1]) + 1}: .*{re.escape(cause)}"):
        parse_graph(marked.replace("^", ""))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("^", "expected a graph, but the text ends"),
        ("zir ^2 with new syntax\n???", "format version 2, but this zimt reads up to version 1"),
        ("zir ^x", "expected a format version"),
        ("graph(%0: ^f33[2]):", "the dtype is not one of"),
        ("graph(%0: f32[2] ^:", "expected ',' or ')'"),
        ("graph(%0: f32['größe', ^2.5]):\nreturn", "2.5 is not a size"),
        ("graph(%0: f32^[-1]):\nreturn", "negative"),
        ("graph(%0: f32^[" + "1, " * 33 + "]):\nreturn", "the limit is 32"),
        ("graph(%0: f32^[4000000000, 4000000000]):\nreturn", "too large"),
        ("graph(%0: f32[^" + "*".join(f"(a{i} + b{i})" for i in range(30)) + "]):\nreturn", "terms"),
        ("graph(^%0: f32[n*m]):\nreturn", "gives the symbol 'm' a value"),
        ("graph(%0: f32[2] {name=^'x}):", "the string is not closed"),
        ("graph(%0: f32[2] {colour=^1}):\nreturn", "colour is not one of"),
        ("graph(^%0: f32[2] {order=(1,)}):\nreturn", "order must list"),
        ("graph(%0: f32[2], ^%0: f32[2]):\nreturn", "%0 is defined twice"),
        ("graph():\n^", "expected 'return'"),
        ("graph():\nreturn\n^return", "more text"),
        ("symbol(n)\nsymbol(^n)\ngraph():\nreturn", "declared twice"),
        ("^symbol(n, least=3, most=2)\ngraph():\nreturn", "least is"),
        ("^symbol(n, least=5, most=7, multiple_of=4)\ngraph():\nreturn", "multiple of 4"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_in_the_frame(text, cause):
    assert_refused(text, cause)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("%y: f32[n] = ^negate(%v)", "no op named negate"),
        ("%y: f32[n] = neg(^%w)", "%w is not defined"),
        ("^%y: f32[n + 1] = neg(%v)", "written as f32[n + 1], but neg gives f32[n]"),
        ("^neg(%v)", "number of results"),
        ("%y: f32[n] = ^add(%v)", "add takes 2 operands, not 1"),
        ("%y: f32[n] = ^gather(%v)", "at least 2 operands"),
        ("%y: f32[n] = ^add(%v, %x)", "the ranks differ"),
        ("%y: f32[n] = ^reshape(%v)", "reshape needs shape"),
        ("%y: f32[n] = reshape(%v, shape=^n)", "expected a tuple"),
        ("%y: f32[n] = reshape(%v, shape=(n,), ^shape=(n,))", "given twice"),
        ("%y: f32[-4, -6] = ^reshape(%x, shape=(-4, -6))", "negative"),
        ("%y: f32[4] = ^broadcast(%x, shape=(4,))", "rank 2"),
        ("%y: f32[n] = ^reduce(%v, combine='add', axes=(1,))", "axis 1 is out of range"),
        ("%y: f32[1] = ^reduce(%v, combine='sub', axes=(0,))", "combine is one of"),
        ("%y: f32[1] = reduce(%v, combine='add', axes=(^0.0,))", "expected an integer"),
        ("%y: f32[1] = ^unrolled_reduce(%v, combine='add', axes=(0,))", "cannot be unrolled"),
        ("%y: f32[n] = ^scan(%v, combine='add', axis=-1)", "out of range"),
        ("%y: f32[n] = ^concat(%v, axis=1)", "out of range"),
        ("%y: f32[n] = ^scatter(%v, %v, %i, combine='pow')", "combine is one of"),
        ("%y: i64[] = ^sort(%i, positions=False)", "sort does not take"),
        ("%y: f32[4] = ^matmul(%x, %v)", "does not take"),
        ("%y: f32[4, 3] = ^slice(%x, starts=(0, 2), steps=(1, 2), shape=(4, 3))", "outside axis 1"),
        ("%y: f32[4, 3] = ^slice(%x, starts=(0, 1), steps=(1, -1), shape=(4, 3))", "outside axis 1"),
        ("%y: f32[4, 3] = ^slice(%x, starts=(0, 0), steps=(1, 0), shape=(4, 3))", "cannot be zero"),
        ("%y: f32[2, 3, 6] = ^windows(%x, counts=(2,), taps=(3,), strides=(2,), dilations=(1,))", "lies outside"),
        ("%y: f32[2, 3, 6] = ^windows(%x, counts=(2,), taps=(3,), strides=(-1,), dilations=(1,))", "at least 1"),
        ("%y: f32[2, 3, 6] = ^windows(%x, counts=(2,), taps=(3,), strides=(1, 1), dilations=(1,))", "each spatial"),
        ("%y: f32[1, 6] = ^mix(%x, axis=0, matrix=((0.0, 0.0, 0.0, 0.0),))", "none all zeros"),
        ("%y: f32[4, 6] = ^update_slice(%x, %x, starts=(1, 0), steps=(1, 1))", "outside axis 0"),
        ("^write(%x, %x, starts=(0, -1), steps=(1, 1))", "outside axis 1"),
        ("%y: f32[n] = neg(%v)\n^write(%y, %v, starts=(0,), steps=(1,))", "only an input"),
        ("%y: i64[3] = ^dim_value(dims=(n, n), shape=(3,), dtype=i64)", "do not fill"),
        ("%y: i64[k] = ^iota(size=k)", "gives the symbol 'k' a value"),
        ("^bind_dim(%c, dim=k)", "a size is i64[]"),
        ("%y: f32[2, 2] = constant(value=[[1, 2], ^[3]])", "a list of 2"),
        ("%y: u8[2] = constant(value=[1, ^256])", "does not fit u8"),
        ("%y: f16[] = constant(value=^1e9)", "does not fit f16"),
        ("%y: f32[9] = constant(value=^...)", "short form"),
        ("%y: f32[9] = constant(value=^weights['w0'])", "no weight 'w0'"),
        ("%y: f32[] = constant(value=^open('file'))", "expected a number"),
        ("^require(n < 0)", "does not hold"),
        ("require(^n)", "expected a comparison"),
        (f"%y: f32[n] = ^if(%c, %v)\nthen = {PASS_ON}", "if needs otherwise"),
        (f"%y: f32[n] = ^if(%i, %v)\nthen = {PASS_ON}\notherwise = {PASS_ON}", "a condition is bool[]"),
        (f"%y: f32[n] = ^if(%c, %x)\nthen = {PASS_ON}\notherwise = {PASS_ON}", "the ranks differ"),
        (f"%y: f32[n] = neg(%v)\nthen = ^{PASS_ON}", "no body named then"),
        ("if(%c)\nthen = graph():\nreturn ^%v", "not defined in this graph"),
        (
            "%k: f32[6, 4] = transpose(%x, perm=(1, 0))\n%y: f32[4, 6] = ^attention(%x, %k, %x)\n"
            "score = graph(%0: f32[]):\n%1: f32[] = constant(value=1)\nreturn %1",
            "must depend on its first input",
        ),
        ("^while(%c)\nbody = graph(%0: bool[]):\nreturn", "must return the condition"),
        (f"if(%c, %i)\nthen = {FIND_K}\notherwise = {FIND_K.replace('bind', '^bind')}", "already bound"),
        ("if(%c)\nthen = graph():\n" * 32 + "if(%c)\nthen = ^graph():", "nested more than"),
    ],
    ids=lambda text: text[:40],
)
def test_faults_in_a_node(lines, cause):
    assert_refused(f"{INPUTS}\n{lines}\nreturn", cause)


@pytest.mark.parametrize("size", ["(" * 500 + "n" + ")" * 500, "-" * 20000 + "n", "+".join("n" * 20000), "9" * 5000])
def test_a_vast_expression_is_refused(size):
    with pytest.raises(ModelFileError, match=r"^<text>:1:\d+: "):
        parse_graph(f"graph(%0: f32[{size}]):\nreturn")


@pytest.mark.parametrize(
    ("lines", "good", "bad"),
    [
        ("%y: f32[m] = slice(%a, starts=(1,), steps=(2,), shape=(m,))", (6, 3), (5, 3)),
        ("%y: f32[m] = slice(%a, starts=(9,), steps=(1,), shape=(m,))", (2, 0), (2, 1)),
        ("%y: f32[n] = update_slice(%a, %b, starts=(n - 1,), steps=(-1,))", (3, 3), (3, 4)),
        ("write(%a, %b, starts=(2,), steps=(1,))\n%y: f32[m] = neg(%b)", (5, 3), (4, 3)),
        ("%y: i64[n - m] = iota(size=n - m)", (3, 3), (3, 4)),
    ],
)
def test_sizes_that_no_proof_settles_are_checked_at_each_call(lines, good, bad):
    run = compile_graph(parse_graph(f"graph(%a: f32[n], %b: f32[m]):\n{lines}\nreturn %y"))
    run(*(np.ones(size, np.float32) for size in good))
    with pytest.raises(InputError, match=r"outside axis 0|negative"):
        run(*(np.ones(size, np.float32) for size in bad))


@pytest.mark.parametrize(
    ("region", "value"),
    [("starts=(k,), steps=(1,), shape=(9,)", (1 << 63) - 1), ("starts=(0,), steps=(8,), shape=(k,)", (1 << 61) + 1)],
)
def test_a_region_whose_end_wraps_round_is_refused(region, value):
    run = compile_graph(
        parse_graph(f"""
        graph(%x: f32[n], %k: i64[]):
          bind_dim(%k, dim=k)
          %part: f32[{region[-3]}] = slice(%x, {region})
          %sum: f32[1] = reduce(%part, combine='add', axes=(0,))
          return %sum""")
    )
    with pytest.raises(InputError, match="outside axis 0"):
        run(np.ones(2, np.float32), np.array(value))


def test_a_guard_in_a_branch_applies_only_there():
    run = compile_graph(
        parse_graph("""
        graph(%c: bool[], %x: f32[n]):
          %y: f32[1] = if(%c, %x)
            then = graph(%0: f32[n]):
              %1: f32[1] = slice(%0, starts=(5,), steps=(1,), shape=(1,))
              return %1
            otherwise = graph(%0: f32[n]):
              %1: f32[1] = constant(value=[7])
              return %1
          return %y""")
    )
    assert run(np.array(False), np.ones(2, np.float32))[0] == 7
    with pytest.raises(InputError, match="outside axis 0"):
        run(np.array(True), np.ones(2, np.float32))


def test_a_symbol_on_both_sides_does_not_put_a_check_off():
    run = compile_graph(
        parse_graph("""
        graph(%a: f32[n, n], %b: f32[m]):
          require(n*n + never == m*m + never)
          %y: f32[m, m] = reshape(%a, shape=(m, m))
          return %y""")
    )
    with pytest.raises(InputError, match="does not hold"):
        run(np.ones((2, 2), np.float32), np.ones(3, np.float32))


def kind(token):
    return token.isdigit(), token[0].isalpha(), token[0] == "%"


def mutated(text, rng):
    tokens = re.findall(r"%?\w+|\s+|.", text)
    odd = ["-1", "0", "99", "1e999", "None", "True", "'", "()", "[]", "é", "\0", "\r", "\\", "-", str(1 << 63)]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens))
        alike = [token for token in tokens if kind(token) == kind(tokens[at])]
        tokens[at : at + rng.choice([1, 1, 1, 3])] = [rng.choice(rng.choice([tokens, odd, alike, alike, [" "]]))]
    lines = "".join(tokens).split("\n")
    if rng.random() < 0.3:
        lines.insert(rng.randrange(len(lines)), rng.choice([lines.pop(rng.randrange(len(lines))), rng.choice(lines)]))
    return "\n".join(lines)


def test_a_mutated_text_is_a_sound_graph_or_a_located_error():
    text, weights = dump_graph(load(STORED))
    text, rng, refused = re.sub(r" \{op=.*", "", text), random.Random(0), 0
    for _ in range(400):
        try:
            graph = parse_graph(mutated(text, rng), weights)
        except ModelFileError as error:
            assert re.match(r"<text>:\d+:\d+: \S", str(error))
            refused += 1
        else:
            verify(graph)
    assert 200 < refused < 400
