"""Checks one line of NumPy code against NumPy itself, on named arrays whose sizes vary."""

import re

import ml_dtypes
import numpy as np

from tracing_helpers import assert_same, check, execute, floats
from zimt.frontends.numpy import trace_call

DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")]
DTYPES.append(np.dtype(ml_dtypes.bfloat16))
SIZES = [(4, 6, 3), (7, 12, 5), (1, 1, 1), (0, 6, 3), (2, 0, 2)]  # the first is traced


def arrays(n, m, k):
    rng = np.random.default_rng([n, m, k])
    return {
        "x": floats(n, m),
        "y": floats(n, m, seed=1),
        "w": floats(m, k, seed=2),
        "sq": floats(m, m, seed=3),
        "t": floats(n, m, k),
        "u": floats(n, seed=4),
        "v": floats(m, seed=5),
        "xyz": floats(n, 3, seed=6),
        "d": floats(n, m, dtype=np.float64, seed=7),
        "h": floats(n, m, dtype=np.float16, seed=8),
        "g": np.where(rng.random((n, m)) < 0.3, np.nan, floats(n, m, seed=9)),  # with gaps
        "i": rng.integers(-5, 6, (n, m), np.int32),
        "c": rng.integers(0, 256, (n, m), np.uint8),
        "b": rng.random((n, m)) < 0.5,
        "ids": rng.integers(0, max(m, 1), n),
        "n": n,
        "lr": 0.1 * k,
    }


def function_of(text, **scope):
    """The code as a function, and the names of the arrays that it takes. Statements are separated by semicolons."""
    names = [name for name in arrays(0, 0, 0) if re.search(rf"(?<![\w.'\"]){name}\b(?!=[^=])", text)]
    *statements, result = text.split("; ")
    scope["np"] = np
    exec(f"def line({', '.join(names)}): {'; '.join([*statements, f'return {result}'])}", scope)
    return scope["line"], names


def lines(table):
    return [line.strip() for line in table.strip().splitlines()]


def arguments(names, sizes=SIZES[0]):
    named = arrays(*sizes)
    return [named[name] for name in names]


def check_line(text):
    function, names = function_of(text)
    check(function, *arguments(names))


def trace_line(text, **scope):
    function, names = function_of(text, **scope)
    return trace_call(function, arguments(names), {})


def check_all_sizes(text):
    """One trace gives NumPy's result, and its writes, at every size that NumPy accepts."""
    function, names = function_of(text)
    traced = trace_call(function, arguments(names), {})
    for sizes in SIZES:
        ours, theirs = arguments(names, sizes), arguments(names, sizes)
        try:
            with np.errstate(all="ignore"):
                expected = function(*theirs)
        except (ValueError, IndexError, ZeroDivisionError):
            assert min(sizes) <= 1
            continue
        assert_same(execute(traced, *ours), expected)
        assert_same(ours, theirs)
