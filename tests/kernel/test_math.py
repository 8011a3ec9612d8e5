import math
import re
from functools import cache

import numpy as np
import pytest

from kernel_helpers import compile_elementwise, elementwise_module
from zimt.codegen.native import assembly
from zimt.kernel.math import FUNCTIONS, exp_nonpositive
from zimt.kernel.target import cpu_target, runs_here
from zimt.shapes.dtypes import f32, f64

UNDER_TEST = FUNCTIONS | {"exp_nonpositive": exp_nonpositive}
BINARY = {"atan2", "pow", "rem"}
ORACLES = {
    "exp_nonpositive": np.exp,
    "atan2": np.arctan2,
    "pow": np.power,
    "rem": np.fmod,
    "erf": lambda x: np.array([math.erf(value) for value in x.astype(float)], x.dtype),
}
WIDER = {f32: np.float64, f64: np.longdouble}
FORMS = {
    "native": (cpu_target(), True),
    "avx2": (cpu_target("x86-64-v3"), True),
    "sse4": (cpu_target("x86-64-v2"), True),
    "scalar": (cpu_target(), False),
    "avx2-scalar": (cpu_target("x86-64-v3"), False),
}

each_name = pytest.mark.parametrize("name", UNDER_TEST)
each_dtype = pytest.mark.parametrize("dtype", [f32, f64], ids=str)
each_form = pytest.mark.parametrize("form", [form for form, (target, _) in FORMS.items() if runs_here(target)])


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


@cache
def compiled(name, dtype, form):
    target, vector = FORMS[form]
    return compile_elementwise(
        UNDER_TEST[name], 1 + (name in BINARY), dtype, target.lanes(dtype) if vector else 1, target
    )


def special_values(dtype):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.smallest_normal, info.eps, 1 / info.eps, 2 / info.eps, info.max]
    thresholds = [*np.log(ends), *np.log2(ends)]
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 10, 1e10, 1e30, math.pi / 2, math.pi, *ends, *thresholds], dtype)
    values = np.concatenate([values, np.nextafter(values, dtype.type(np.inf)), np.nextafter(values, dtype.type(0))])
    return np.concatenate([values, -values, [np.nan]], dtype=dtype)


def sweep(rng, dtype, count):
    """Every binade, the ranges where the functions bend or overflow, and the places where they cancel."""
    signs, reach = rng.choice([-1, 1], count), 1.2 * np.finfo(dtype).maxexp
    patterns = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    parts = [
        np.where(np.isnan(patterns), 0, patterns),
        *(rng.uniform(-bound, bound, count) for bound in (1, 7, reach)),
        signs * 2 ** rng.uniform(-30, 60, count),
        signs * (1 + rng.normal(size=count) * 2 ** rng.uniform(-50, 0, count)),
        np.round(2 ** rng.uniform(0, 44, count)) * (math.pi / 2),
        signs * np.finfo(dtype).smallest_normal * 2 ** rng.uniform(-30, 3, count),
    ]
    return rng.permutation(np.concatenate(parts, dtype=dtype))


@cache
def cases(name, dtype, count=4000):
    rng, special = np.random.default_rng(0), special_values(dtype)
    x = sweep(rng, dtype, count)
    if name in BINARY:
        pairs = [(x, sweep(rng, dtype, count)), [grid.ravel() for grid in np.meshgrid(special, special)]]
        if name == "pow":  # exponents that spread the results over every binade
            y = rng.uniform(-1.2, 1.05, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))
            pairs += [(abs(x), y), (x, np.round(y))]
        operands = [np.concatenate(side, dtype=dtype) for side in zip(*pairs, strict=True)]
    else:
        x = np.concatenate([x, special])
        operands = [-abs(x) if name == "exp_nonpositive" else x]
    oracle = ORACLES.get(name) or getattr(np, name)
    return operands, oracle(*(operand.astype(WIDER[dtype]) for operand in operands))


def ulp_errors(actual, exact):
    """Infinite unless NaN, infinities, exact zeros and signs all agree."""
    info, nearest = np.finfo(actual.dtype), exact.astype(actual.dtype)
    ulp = np.ldexp(exact.dtype.type(1), np.frexp(np.maximum(abs(exact), info.smallest_normal))[1] - info.nmant - 1)
    errors = np.where(
        np.isinf(nearest) | (exact == 0), np.where(actual == nearest, 0, np.inf), abs(actual - exact) / ulp
    )
    errors[np.isnan(actual) | (np.signbit(actual) != np.signbit(exact))] = np.inf
    return np.where(np.isnan(exact), np.where(np.isnan(actual), 0, np.inf), errors)


@each_form
@each_dtype
@each_name
def test_accuracy(name, dtype, form):
    operands, exact = cases(name, dtype)
    actual = compiled(name, dtype, form)(*operands)
    errors = ulp_errors(actual, exact)
    worst = errors.argmax()
    assert errors[worst] <= (0 if name == "rem" else 4), ([x[worst] for x in operands], actual[worst], exact[worst])


@each_dtype
@each_name
def test_lanes_are_independent(name, dtype):
    operands, _ = cases(name, dtype)
    order = np.argsort(operands[0])  # sorted, most vectors hold no rare case
    function = compiled(name, dtype, "native")
    np.testing.assert_array_equal(function(*(x[order] for x in operands)), function(*operands)[order])


@each_form
@each_dtype
def test_exact_results(dtype, form):
    def check(name, expected, *operands):
        np.testing.assert_array_equal(compiled(name, dtype, form)(*operands), expected, err_msg=name)

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    decades = range(math.ceil(math.log10(info.smallest_normal)), int(math.log10(info.max)) + 1)
    check("log10", decades, [float(f"1e{k}") for k in decades])
    for name in "exp", "exp_nonpositive", "cos":
        check(name, 1, [0.0, -0.0])
    check("exp_nonpositive", 0, [-np.inf, info.min, -1e30, -1e9, -1e4, -800])
    for name in "tanh", "erf":
        check(name, [1, 1, 1, -1, -1, -1], [20, 1e30, np.inf, -20, -1e30, -np.inf])
    powers = [(x**y, x, y) for x in range(-300, 300) for y in range(54) if abs(x**y) <= 2 ** (info.nmant + 1)]
    check("pow", *zip(*powers, strict=True))
    roots = np.arange(4000)
    check("pow", roots, roots**2, np.full(len(roots), 0.5))


@each_form
@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_never_pass_one(name, dtype, form):
    near_peak = np.linspace(-1, 1, 20_000) * 8 * math.sqrt(np.finfo(dtype).eps)
    x = np.concatenate([np.linspace(-21, 21, 100_000), near_peak, near_peak + math.pi / 2, near_peak + math.pi])
    assert abs(compiled(name, dtype, form)(x)).max() == 1


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_float_closest_to_a_quarter_turn(name):
    x = np.array([math.ldexp(6381956970095103, 797), 1e300])
    assert ulp_errors(compiled(name, f64, "native")(x), getattr(np, name)(x.astype(np.longdouble))).max() <= 4


@pytest.mark.parametrize("lanes", [2, 32])
@each_name
def test_lanes_agree_with_scalars_below_a_register_and_with_one_register_above(name, lanes):
    operands, _ = cases(name, f32)
    function = compile_elementwise(UNDER_TEST[name], len(operands), f32, lanes, cpu_target())
    np.testing.assert_array_equal(
        function(*operands), compiled(name, f32, "scalar" if lanes == 2 else "native")(*operands)
    )


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4", "aarch64"])
@each_dtype
def test_no_library_is_called(dtype, cpu):
    def all_functions(x, y):
        return sum(function(*(x, y)[: 1 + (name in BINARY)]) for name, function in UNDER_TEST.items())

    target = cpu_target(cpu)
    module = elementwise_module(all_functions, 2, dtype, target.lanes(dtype), target)
    called = set(re.findall(r"^\s(?:callq|bl)\s+(\S+)", assembly(module, target), re.MULTILINE))
    assert called == set(module.functions) - {"apply"}
