"""Products whose operands are narrower than their sums: weights that are exact in 16 bits, bytes, and halves."""

import dataclasses
import platform

import ml_dtypes
import numpy as np
import pytest

import zimt
from compile_helpers import MACHINES, TARGET, assert_near, compile_graph, on_each_machine
from export_helpers import build_host, needs, run, write_cases
from onnx_helpers import assert_close, graph_of, load, normal, onnxruntime_of, parse
from zimt.driver.options import Options
from zimt.driver.pipeline import partition, plan
from zimt.kernel.target import cpu_target, runs_here
from zimt.ops.products import WideningMatmul
from zimt.passes.packing import is_exact_in

HALVES = {"bf16": np.dtype(ml_dtypes.bfloat16), "f16": np.dtype(np.float16)}
LINEAR = "(float[n, k] x) => (y) { y = MatMul(x, w) }"


@dataclasses.dataclass(frozen=True)
class WithFeatures(Options):
    added: tuple[str, ...] = ()

    @property
    def machine(self):
        family = cpu_target(self.cpu)
        return dataclasses.replace(family, features=(*family.features, *self.added))


DOT_MACHINES = {"native": MACHINES["native"]}
for name, *added in [("x86-64-v4",), ("x86-64-v3", "avxvnni"), ("x86-64-v3",), ("x86-64-v2",)] * (TARGET != "cuda"):
    if runs_here(dataclasses.replace(cpu_target(name), features=(*cpu_target(name).features, *added))):
        DOT_MACHINES["+".join([name, *added])] = WithFeatures(TARGET, name, added=tuple(added))


def rounded(x, half):
    return x.astype(half).astype(np.float32)


def random_bytes(dtype, *shape):
    """Half of them are extremes, whose products in pairs overflow 16 bits."""
    rng, info = np.random.default_rng(shape), np.iinfo(dtype)
    return rng.integers(info.min - 128, info.max + 128, shape).clip(info.min, info.max).astype(dtype)


def stored_dtypes(model):
    """Of each weight that a CPU holds."""
    buffers = {buffer for step in plan(partition(graph_of(model)), cpu_target()).launches for buffer in step.buffers}
    return [buffer.data.dtype for buffer in buffers if buffer.data is not None]


@pytest.mark.parametrize("half", HALVES.values(), ids=HALVES)
def test_exact_weights_are_stored_narrow_and_give_the_same_bits(half):
    exact = rounded(normal(150, 131), half)
    exact[0, :3] = ml_dtypes.finfo(half).smallest_subnormal, -0.0, np.inf
    spoilt = exact.copy()
    spoilt[-1, -1] = 0.1
    assert [stored_dtypes(parse(LINEAR, w=w)) for w in (exact, spoilt)] == [[half], [np.float32]]
    narrow, wide = (zimt.compile(parse(LINEAR, w=w)) for w in (exact, spoilt))
    for rows in 1, 2, 29:
        x = normal(rows, 150)
        np.testing.assert_array_equal(narrow(x)[:, :-1], wide(x)[:, :-1])
        assert_near(narrow(x), (x.astype(np.float64) @ exact).astype(np.float32))


@pytest.mark.parametrize(("number", "halves"), [(65536, ["bf16"]), (2.0**-25, ["bf16"]), (257, ["f16"]), (2049, [])])
def test_one_number_decides_exactness(number, halves):
    weight = np.ones((300, 600), np.float32)[::-1, ::2].T
    weight[7, 0] = number
    assert [name for name, half in HALVES.items() if is_exact_in(half, weight)] == halves


@pytest.mark.parametrize("dtype", [np.float32, HALVES["bf16"]])
def test_a_tied_table_is_held_once(dtype):
    table = rounded(normal(333, 70), dtype)
    text = "(int64[n] ids) => (x, y) { x = Gather(table, ids) t = Transpose(table) y = MatMul(x, t) }"
    model = parse(text, table=table)
    assert stored_dtypes(model) == [dtype]
    compiled, ids = zimt.compile(model), np.array([0, 332, -1, 64, 63, 200])
    x, y = compiled(ids)
    np.testing.assert_array_equal(x, table[ids])
    assert_near(y, table[ids] @ table.T)
    with pytest.raises(zimt.ZimtError, match="index 333 is out of range"):
        compiled(np.array([333]))


INTEGER_PRODUCTS = """
    (uint8[n, 72] a, uint8 zero, int8[2, n, k] b, uint8[2, k, m] c) => (packed, ragged, staged) {
        packed = MatMulInteger(a, signed, zero)
        front = Slice(a, first, last, columns)
        ragged = MatMulInteger(front, unsigned, zero, by_column)
        staged = MatMulInteger(b, c, minus_three, zero)
    }"""


@pytest.mark.parametrize("options", DOT_MACHINES.values(), ids=DOT_MACHINES)
def test_integer_products_are_exact(options):
    signed, unsigned, by_column = (
        random_bytes(np.int8, 72, 150),
        random_bytes(np.uint8, 37, 21),
        random_bytes(np.uint8, 21),
    )
    weights = {"signed": signed, "unsigned": unsigned, "by_column": by_column, "minus_three": np.int8(-3)}
    compiled = compile_graph(graph_of(parse(INTEGER_PRODUCTS, first=[1], last=[38], columns=[1], **weights)), options)
    for n, k, m in (1, 1, 1), (0, 3, 2), (3, 0, 5), (23, 38, 70), (2, 1100, 3):
        a, b, c = random_bytes(np.uint8, n, 72), random_bytes(np.int8, 2, n, k), random_bytes(np.uint8, 2, k, m)
        left = a.astype(np.int32) - 201
        expected = (
            left @ signed,
            left[:, 1:38] @ (unsigned.astype(np.int32) - by_column),
            (b + np.int32(3)) @ (c - np.int32(201)),
        )
        for actual, wanted in zip(compiled(a, np.array(201, np.uint8), b, c), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


def convolved(x, weight, stride):
    """With a padding of 1, in the operands' dtype."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("nchwij,ocij->nohw", patches, weight)


@on_each_machine
def test_integer_convolutions_are_exact(options):
    text = """(int8[n, 8, h, w] x, int8 zero) => (y, z) {
        y = ConvInteger<pads=[1, 1, 1, 1]>(x, signed, seven)
        z = ConvInteger<pads=[1, 1, 1, 1], strides=[2, 2]>(x, unsigned, zero, by_output)
    }"""
    signed, unsigned = random_bytes(np.int8, 70, 8, 3, 3), random_bytes(np.uint8, 5, 8, 3, 2)
    by_output = random_bytes(np.uint8, 5)
    graph = graph_of(parse(text, signed=signed, unsigned=unsigned, by_output=by_output, seven=np.int8(7)))
    compiled = compile_graph(graph, options)
    for shape in (1, 8, 1, 1), (2, 8, 9, 6):
        x = random_bytes(np.int8, *shape)
        y, z = compiled(x, np.array(-100, np.int8))
        np.testing.assert_array_equal(y, convolved(x - np.int32(7), signed, 1), strict=True)
        centred = unsigned.astype(np.int32) - by_output[:, None, None, None]
        np.testing.assert_array_equal(z, convolved(x + np.int32(100), centred, 2), strict=True)


@pytest.mark.parametrize(
    ("x", "node", "shape", "axis", "on_bytes"),
    [
        ("2, 5, 12", "MatMul(a, b)", (12, 9), 1, True),
        ("2, 5, 12", "MatMul(a, b)", (12, 9), 0, False),  # the scales are inside the sums
        ("5, 12", "Gemm<transB=1>(a, b, bias)", (9, 12), 0, True),
        ("2, 4, 5, 6", "Conv<pads=[1, 1, 1, 1]>(a, b, bias)", (9, 4, 3, 3), 0, True),
    ],
)
def test_dequantized_operands_multiply_as_bytes(x, node, shape, axis, on_bytes):
    text = f"""(float[{x}] x) => (y) {{
        q = QuantizeLinear(x, scale, zero) a = DequantizeLinear(q, scale, zero)
        b = DequantizeLinear<axis={axis}>(w, scales, zeros) y = {node}
    }}"""
    weights = {"scales": abs(normal(shape[axis])) / 100, "zeros": random_bytes(np.int8, shape[axis]), "bias": normal(9)}
    model = parse(text, scale=np.float32(0.02), zero=np.uint8(120), w=random_bytes(np.int8, *shape), **weights)
    assert any(isinstance(node.op, WideningMatmul) for node in graph_of(model).nodes) == on_bytes
    feed = {"x": normal(*map(int, x.split(",")))}
    assert_near(load(model)(feed)["y"], onnxruntime_of(model)(feed)["y"])


def test_qlinear_matmul_rescales_each_column():
    text = "(uint8[2, n, 12] a) => (y) { y = QLinearMatMul(a, scale, zero, w, scales, zeros, scale, zero) }"
    w, scales = random_bytes(np.uint8, 12, 9), np.float32(2) ** -np.arange(5, 14, dtype=np.float32)
    model = parse(text, scale=np.float32(0.5), zero=np.uint8(120), w=w, scales=scales, zeros=random_bytes(np.uint8, 9))
    feed = {"a": random_bytes(np.uint8, 2, 11, 12)}
    assert_close(load(model)(feed), onnxruntime_of(model)(feed))


def test_dynamically_quantized_siblings_are_one_product():
    layers = " ".join(
        f"p{n} = MatMulInteger(q, w{n}, zero) f{n} = Cast<to=1>(p{n}) s{n} = Mul(scale, scale{n}) "
        f"m{n} = Mul(f{n}, s{n}) a{n} = Add(b{n}, m{n}) y{n} = Transpose(a{n})"
        for n in (9, 20)
    )
    weights = {"scale9": np.float32(0.001), "scale20": abs(normal(20)) / 1000}
    for n in 9, 20:
        weights |= {f"w{n}": random_bytes(np.int8, 16, n) // 2, f"b{n}": normal(n)}  # ONNX Runtime may saturate
    model = parse(
        f"(float[2, n, 16] x) => (y9, y20) {{ q, scale, zero = DynamicQuantizeLinear(x) {layers} }}", **weights
    )
    compiled, feed = zimt.compile(model), {"x": normal(2, 11, 16)}
    assert sum(kernel.launches for kernel in compiled.kernels if kernel.schedule == "matmul") == 1
    assert_close(compiled.run(feed), onnxruntime_of(model)(feed))


@pytest.mark.parametrize("cpu", [name for name in ("native", "x86-64-v3") if name in DOT_MACHINES])
@pytest.mark.parametrize("precision", HALVES)
def test_precision_rounds_the_operands_of_products(precision, cpu):
    text = """(float[n, 70] x, float[n, k] a, float[m, k] b, float[1, 32, h, w] image) => (y, z, c) {
        y = MatMul(x, weight) z = Gemm<transB=1>(a, b) c = Conv<pads=[1, 1, 1, 1]>(image, filters)
    }"""
    weight, filters = normal(70, 300), normal(24, 32, 3, 3)  # too few for Winograd
    compiled = zimt.compile(parse(text, weight=weight, filters=filters), precision=precision, cpu=cpu)
    for n, k, m in (1, 1, 1), (13, 37, 20):
        inputs = normal(n, 70), normal(n, k), normal(m, k, seed=1), normal(1, 32, n, 3)
        x, a, b, image, w, f = (rounded(v, HALVES[precision]).astype(np.float64) for v in (*inputs, weight, filters))
        for actual, expected in zip(compiled(*inputs), (x @ w, a @ b.T, convolved(image, f, 1)), strict=True):
            assert_near(actual, expected.astype(np.float32))


@pytest.mark.parametrize("precision", HALVES)
def test_winograd_in_half_precision_errs_at_most_twice_as_much_as_rounded_operands(precision):
    image, filters = normal(2, 32, 9, 7), normal(32, 32, 3, 3)
    text = "(float[n, 32, h, w] image) => (c) { c = Conv<pads=[1, 1, 1, 1]>(image, filters) }"
    compiled, exact = zimt.compile(parse(text, filters=filters), precision=precision), convolved(image, filters, 1)
    direct = convolved(*(rounded(x, HALVES[precision]).astype(np.float64) for x in (image, filters)), 1)
    assert np.linalg.norm(compiled(image) - exact) < 2 * np.linalg.norm(direct - exact)


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 2.0**-7), ("f16", 2.0**-10)])
def test_precision_in_a_jitted_attention_block(precision, tolerance):
    def block(x, w):
        q = x @ w
        scores = q @ x.T / 8
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ x

    jitted, x, w = zimt.jit(block, precision=precision), normal(40, 64), normal(64, 64) / 8
    error = np.linalg.norm(jitted(x, w) - block(x, w)) / np.linalg.norm(block(x, w))
    assert tolerance / 50 < error < tolerance
    assert "attention" in [kernel.schedule for kernel in jitted.kernels]


@pytest.mark.skipif(platform.machine() != "x86_64" or TARGET == "cuda", reason="these are the CPUs' layouts")
@pytest.mark.parametrize(
    ("cpus", "emulated"),
    [
        pytest.param(
            ["native", "x86-64-v3", "x86-64-v2"],
            {"Haswell": "x86-64-v3", "Nehalem": "x86-64-v2"},
            marks=needs("qemu-x86_64"),
        ),
        pytest.param(
            ["aarch64-dotprod", "aarch64"],
            {"neoverse-n1": "aarch64-dotprod", "cortex-a57": "aarch64"},
            marks=needs("qemu-aarch64", "aarch64-linux-gnu-gcc"),
        ),
    ],
    ids=["x86", "arm"],
)
def test_one_export_of_narrow_weights_serves_several_cpus(tmp_path, cpus, emulated):
    text = """(uint8[n, 72] a, float[n, 130] x) => (y) {
        p = MatMulInteger(a, signed, zero) f = Cast<to=1>(p) q = MatMul(x, w) y = Add(f, q)
    }"""
    signed, w = random_bytes(np.int8, 72, 150), rounded(normal(130, 150) * 1e4, HALVES["bf16"])
    model = parse(text, signed=signed, w=w, zero=np.uint8(9))
    zimt.compile(model, precision="bf16").export(tmp_path / "out", cpu=cpus)
    inputs = [(random_bytes(np.uint8, n, 72), normal(n, 130)) for n in (1, 15)]
    results = [((a - np.int32(9)) @ signed).astype(np.float32) + rounded(x, HALVES["bf16"]) @ w for a, x in inputs]
    cases, architecture = (
        write_cases(tmp_path, list(zip(inputs, results, strict=True))),
        cpu_target(cpus[0]).architecture,
    )
    host = build_host(tmp_path / "out", "-static", cc="cc" if architecture == "x86_64" else "aarch64-linux-gnu-gcc")
    for cpu, level in emulated.items():
        assert f"{level} {level} " in run(
            f"qemu-{architecture}", "-cpu", cpu, host, tmp_path / "out/model.weights", *cases
        )
