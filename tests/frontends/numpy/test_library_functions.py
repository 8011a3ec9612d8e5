"""The library against NumPy, one line of code at a time. `library_helpers.arrays` says what the names stand for."""

import re
from pathlib import Path

import numpy as np
import pytest

from library_helpers import arguments, check_all_sizes, check_line, function_of, lines, trace_line
from tracing_helpers import check, run
from zimt.errors import UnsupportedError, ZimtError
from zimt.frontends.numpy.dispatch import IMPLEMENTATIONS
from zimt.frontends.numpy.library.ufuncs import OPS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

POINTWISE = """
    np.where(b, x, 0), np.where(x, 1, 2.5), np.where(b, i, h)
    np.select([x < 0, x > 1], [y, 2], -1), np.select([b], [i])
    np.clip(g, -0.5, lr), x.clip(max=v), np.clip(c, -5, 300), np.clip(i, 0.5, None), x.clip(1, -1), np.clip(x)
    np.clip(x, 0, 1, x)
    x.round(), np.round(d, 2), np.round(i * 7, -1), np.around(i), np.round(x * 100, -1), np.fix(x), np.round(b)
    np.nan_to_num(g / i.astype("f4")), np.nan_to_num(g / i, nan=1, posinf=2, neginf=lr), np.nan_to_num(i)
    np.nan_to_num(g, copy=False)
    np.isposinf(x / i), np.isneginf(x / i), np.isposinf(i)
    np.isclose(x, y, 0.5, 0.1), np.isclose(g, g), np.isclose(g, g, equal_nan=True), np.isclose(x / i, np.inf)
    np.isclose(i, 1), np.isclose(0, x, atol=lr), np.isclose(c, c[::-1], 0.5)
    np.sinc(x), np.sinc(i), np.heaviside(i, 0.5), np.polyval([1, -2, 3], x), np.polyval(np.float32([1, 2]), x)
    x.real, x.imag, np.real(i), x.conj(), np.conj(x)
    np.add(x, y, out=x, where=b), np.multiply(i, i, dtype=np.float32), np.exp(y, y)
    np.subtract.outer(u, v), np.maximum.outer(i, u), np.less.outer(u, 0), np.multiply.outer(2.0, x)
    x**2, x**-1, abs(x) ** 0.5, abs(x) ** lr, 2**x, i**3, i ** abs(i), c**2, abs(x) ** y
    divmod(x, y), np.modf(x), divmod(i, 3)
    np.add.at(v, ids, u), np.subtract.at(x, (slice(None), ids), 1), np.maximum.at(i, (0, ids), 2)
    np.multiply.at(v, ids, 2), np.logical_or.at(b, (0, ids), True), np.add.at(c, (0, ids), 200)
"""
REDUCTIONS = """
    t.sum(), t.sum((0, 2)), np.sum(t, -1, np.float64, None, True), t.sum(()), np.sum(x[:1, :1].sum(), 0)
    np.sum(x, 1, initial=lr, where=b), np.prod(i, 0, where=b), b.sum(dtype=bool), c.sum(dtype=np.uint8)
    np.sum(x, axis=0, out=v), x.max(1, u)
    g.max(), g.min(0), np.amax(t, (1, 2), keepdims=True), np.ptp(x, 1), np.ptp(c)
    np.max(x, 1, initial=0), np.min(i, where=b, initial=3), b.max(0, initial=False)
    x.any(), b.all(1), np.any(b, 0, keepdims=True), np.all(i, where=b), np.count_nonzero(i, 1), np.count_nonzero(b)
    g.argmax(), g.argmin(1), np.argmax(i, 0, keepdims=True), np.argmin(b, keepdims=True)
    x.mean(), t.mean((0, 1), keepdims=True), np.mean(x, 1, where=b), i.mean(0, np.float32), b.mean()
    x.var(), x.std(1), np.var(t, (0, 2), ddof=1), np.std(i, 0, ddof=lr), x.var(1, where=b), np.var(x, 0, correction=2)
    np.var(x, 1, mean=x.mean(1, keepdims=True)), (d + 1e3).var(1), h.std(0, np.float32)
    np.nansum(g, 1), np.nanprod(g), np.nanmean(g, 0), np.nanvar(g, 0, ddof=2), np.nanstd(g), np.nanmean(i)
    np.nanmax(g, 0), np.nanmin(g), np.nanmax(g * np.nan, 1), np.nanmin(i, 1), np.nanmax(g, 1, initial=0, where=b)
    np.nanargmax(np.hstack([g, x]), 1), np.nanargmin(np.append(g, 0))
    x.cumsum(), x.cumsum(0), np.cumprod(i, 1), b.cumsum(1), np.nancumsum(g, 1), np.nancumprod(g), c.cumsum(1, "u1")
    np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(v, include_initial=True)
    np.add.reduce(x), np.multiply.reduce(x, None), np.logical_and.reduce(i, 1), np.logical_or.reduce([b, x > 0])
    np.maximum.reduce([x, y]), np.minimum.accumulate(g, 1), np.add.accumulate(c), np.logical_or.accumulate(b)
    np.bitwise_or.reduce(c, 1), np.bitwise_and.reduce(c), np.bitwise_xor.reduce(i, None), np.logical_xor.reduce(b)
    np.logaddexp.reduce(x, 1), np.logaddexp.accumulate(x, 1), np.hypot.reduce(x), np.fmax.accumulate(g, 1)
    np.gcd.reduce(i * 6, 1), np.logaddexp2.reduce(x, where=b), np.bitwise_xor.accumulate(c, 1)
    np.average(x), np.average(i, 1, returned=True), np.average(x, weights=abs(y)), np.average(t, (1, 0), abs(x.T))
    np.average(x, 1, abs(v), True), np.average(x, 0, abs(d), keepdims=True), np.average(i, 1, abs(v))
    np.linalg.norm(x), np.linalg.norm(t), np.linalg.norm(i, axis=1, keepdims=True), np.linalg.norm(t, "fro", (0, 2))
    [np.linalg.norm(x, p, 1) for p in (0, 1, 3, -1, np.inf)], np.linalg.vector_norm(t, axis=(0, 1), ord=1)
    [np.linalg.norm(x, p) for p in (1, -1, np.inf, -np.inf)], np.linalg.matrix_norm(t), np.linalg.norm(v, -np.inf)
    np.trace(x), x.trace(1), np.trace(t, -1, 2, 0), np.trace(c), np.linalg.trace(t)
"""
SORTING = """
    np.sort(g), np.sort(i, 0), np.sort(x, None), i.argsort(kind="stable"), np.argsort(g, 0, stable=True)
    x[:, 1:].sort(0)
    np.partition(x, 0)[:, 0], np.argpartition(x, -1)[:, -1]
    np.searchsorted(np.sort(v), x), np.sort(g, None).searchsorted(g, "right"), np.searchsorted(np.sort(g, None), g)
    np.searchsorted([-1, 0, 0, 2], i, side="right"), np.searchsorted(v, 0.5, sorter=v.argsort())
    np.isin(i, ids), np.isin(i, [0, 3], invert=True), np.isin(g, g[:1])
    np.unique(i), np.unique(g), np.unique(b)
    np.unique(i, True, True, True)
    np.unique(g.round(), return_counts=True, equal_nan=False), np.unique_counts(i), np.unique_inverse(ids)
    np.median(x), np.median(g, 1), np.median(i, 0, keepdims=True), np.median(t, (0, 2)), np.nanmedian(g, 0)
    np.quantile(x, lr), np.quantile(g, [0, 0.3, 1], 1), np.percentile(i, 40, 0, keepdims=True)
    np.nanpercentile(np.pad(g, 1), [10, 50], 0), np.nanquantile(g, lr)
    [np.quantile(i, 0.35, 1, method=way) for way in ("lower", "higher", "nearest", "midpoint")]
    np.bincount(ids), np.bincount(np.r_[ids, 0], np.r_[u, 1], 9), np.bincount(c.ravel(), minlength=n)
"""
SHAPES = """
    x.reshape(-1), np.reshape(t, (x.size, t.shape[2])), x.reshape(x.shape[::-1], order="F"), x.ravel("F"), t.flatten()
    x[None].squeeze(0), np.expand_dims(x, (0, -1)), np.atleast_1d(lr), np.atleast_2d(v, t), np.atleast_3d(v, x)
    t.T, t.mT, t.transpose(1, 0, 2), np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (2, 0)), t.swapaxes(0, -1)
    np.flip(t), np.flip(t, (0, 2)), np.flipud(x), np.fliplr(x), np.rot90(x), np.rot90(t, -1, (2, 0))
    np.split(x, 2, 1), np.hsplit(x, 3), np.hsplit(v, 2)
    np.array_split(x, 3), np.split(t, [1, -1, 9], 1), np.vsplit(x, [n // 2]), np.dsplit(t, np.array([1, 2]))
    np.broadcast_to(v, (2, *x.shape)), np.broadcast_arrays(u[:, None], v, lr)
    np.diagonal(x), x.diagonal(2), np.diagonal(t, -1, 2, 0), np.diag(v), np.diag(v, -2), np.diag(x, 1), np.diag(u, n)
    np.tril(x), np.triu(t, 1), np.tril(b, -n), np.triu(v)
    np.lib.stride_tricks.sliding_window_view(x, 3, 1), np.lib.stride_tricks.sliding_window_view(x, (2, 3))
    x.view(np.uint32), i.view("f4").view("i4"), b.view(np.uint8)
    np.concatenate([x, i]), np.concatenate((x, v), None), np.concatenate([i, i], -1, dtype="f4"), np.append(x, 1.5)
    np.stack([x, y], -1), np.hstack([x, i]), np.hstack([u, lr]), np.vstack([x, v]), np.dstack([x, y])
    np.column_stack([u, x]), np.append(x, y, 0), np.r_[u, 0, v], np.r_[1:n, 0:1:3j], np.c_[u, x]
    np.tile(v, 2), np.tile(x, (2, 1, 3)), np.tile(t, n), x.repeat(2), np.repeat(t, n, 1), np.repeat(lr, 3)
    np.repeat(x, ids, 0)
    np.roll(x, 1, 0), np.roll(x, -1, 1), np.roll(x, 5), np.roll(t, (2, -9), (0, 1)), np.roll(x, n, 1)
    np.roll(x, 1, (0, 1)), np.roll(x, (1, 2), 1), np.roll(v, i.sum())
    np.pad(x, 1), np.pad(i, (1, 2), constant_values=7), np.pad(v, (n, 0), constant_values=lr), np.pad(b, [[1], [2]])
    np.pad(x, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))), np.pad(x, np.array([1, 2]))
    [np.pad(x, ((1, 2), (0, 15)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    [np.pad(v, (9, n), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    np.meshgrid(u, v), np.meshgrid(u, v, ids, indexing="ij"), np.meshgrid(u, v, ids, sparse=True)
    np.take(x, ids, 1), v.take(i, mode="wrap"), np.take(v, i, mode="clip"), np.take(x, -1), np.take(v, [])
    np.take_along_axis(x, x.argsort(1), 1), np.take_along_axis(x, ids[:, None], 1), np.take_along_axis(x, ids[None], 1)
    np.put_along_axis(x, ids[:, None], lr, 1), np.put_along_axis(y, y.argsort(0), x, 0)
    np.copyto(x, v), np.copyto(y, i, where=b, casting="unsafe"), np.copyto(c, 3), d.fill(lr), np.fill_diagonal(sq, v)
    np.fill_diagonal(x, 0)
    np.nonzero(i), np.where(b), np.flatnonzero(x > 0), np.argwhere(t > 1), np.argwhere(x.sum() > 0)
    np.compress(u > 0, x, 0), x.compress(v > 0, axis=1), np.extract(b, x)
    np.shape(x), np.ndim(t), np.size(x), np.size(x, 1), np.isscalar(lr), np.isscalar(x), np.iscomplexobj(x)
    x.astype(np.result_type(i, x)), x.astype(np.result_type(h, lr)), np.zeros(np.broadcast_shapes(x.shape, (1,)))
"""
PRODUCTS = """
    np.dot(x, w), x.dot(v), np.dot(u, x), np.dot(v, v), np.dot(x, 2.0), np.dot(u, t.swapaxes(0, 1)), np.dot(x, t)
    np.dot(i, i.T), np.dot(b, b.T), np.dot(h, w), np.vdot(x, y), np.inner(x, y), np.inner(t, 2), np.outer(u, x)
    np.matmul(x, w, dtype="f8"), np.vecdot(x, v), np.vecdot(x, y, axis=0), np.linalg.vecdot(t, w)
    np.matvec(x, v), np.vecmat(x, t), np.linalg.multi_dot([x, sq, sq, v]), np.linalg.multi_dot([u, x, w])
    np.tensordot(t, w), np.tensordot(x, w, 1), np.tensordot(u, v, 0), np.tensordot(t, x, ([1, 0], [1, 0]))
    np.kron(x, w), np.kron(u, i), np.cross(xyz, xyz[::-1]), np.cross(xyz.T, [1, 2, 3], axis=0)
    [np.linalg.matrix_power(sq / 3, p) for p in (0, 1, 2, 5)]
    np.einsum("ij,jk->ik", x, w), np.einsum("ij,jk", x, w), np.einsum("ij,jk->ki", x, w), np.einsum("ba", x)
    np.einsum("ii", sq), np.einsum("ii->i", sq), np.einsum("ij->", x), np.einsum("jj,ij->i", sq, x)
    np.einsum("...j,j", x, v), np.einsum("i...,i...->...", t, x[..., None]), np.einsum("...ij,...ik->...jk", t, t)
    np.einsum("ij,jk,kl->il", x, sq, w), np.einsum("i,j,ij", u, v, x)
    np.einsum("ij,kl,jk->li", x, w, sq, optimize=True)
    np.einsum("ijk,jl->ilk", t, sq), np.einsum("lj,ijk->lik", sq, t), np.einsum("ijk,ijl->kl", t, t)
    np.einsum("ij,ij->ij", x, v[None]), np.einsum("ij,jk", x, w.sum(0, keepdims=True)), np.einsum("ij,kl->ik", x, w)
    np.einsum("ij,kj", i, i), np.einsum("ij,kj", b, b), np.einsum("ij->i", c), np.einsum(",ij", lr, x)
    np.einsum(x, [0, 1], w, [1, 2]), np.einsum(t, [..., 0], [0, ...]), np.einsum("ij,ij", i, x, dtype="f8")
    np.diff(x), np.diff(i, 2, 0), np.diff(b), np.diff(c, prepend=0), np.diff(x, axis=0, append=y)
    np.gradient(x), np.gradient(i, lr, axis=1), np.gradient(x, 2, 0.5, edge_order=2)
    np.trapezoid(x), np.trapezoid(x, u, axis=0), np.trapezoid(i, dx=lr), np.trapezoid(x, y)
    np.interp(g, np.sort(v), v), np.interp(i, [-2, 0, 3], [1, np.inf, 2], -7, 7), np.interp(lr, np.sort(v), v)
    [np.convolve(u, v, mode) for mode in ("full", "same", "valid")]
    [np.correlate(u, v, mode) for mode in ("full", "same", "valid")], np.correlate(v, u, "same")
    np.convolve(v, [1, np.inf, 2]), np.convolve(ids, [1, 2], "same"), np.correlate(u, np.ones(6, "f4"), "same")
"""
CREATION = """
    np.array(x), np.array([[n, 1], [lr, x.max()]]), np.array([x, y], "f8"), np.array(v, ndmin=3), np.asarray(x.shape)
    np.zeros((n, 3)), np.ones(x.shape, bool), np.full((2, n), lr), np.full(x.shape, v), np.full(3, n), np.empty((0, n))
    np.zeros_like(i), np.ones_like(x, "i1"), np.full_like(i, 2.5), np.zeros_like(x, shape=n), np.empty_like(x).shape
    np.arange(n), np.arange(2, n), np.arange(n, -3, -2), np.arange(n, dtype="f4"), np.arange(0.0, n), np.arange(stop=3)
    np.arange(0, 9, n + 1), np.arange(0, 1, 0.3), np.arange(1, 2, 0.25, "f4"), np.arange(b.sum())
    np.linspace(0, 1, n), np.linspace(lr, 2, n, False, dtype="f4"), np.linspace(v, 3, n, axis=1), np.linspace(0, 1)
    np.linspace(-7, 9, n, dtype=int), np.linspace(0, 1, n + 2, retstep=True), np.logspace(0, 2, n)
    np.eye(n), np.eye(n, 5, -1, int), np.identity(n, bool), np.tri(n), np.tri(3, n, 1, bool)
    np.indices(x.shape), np.indices((n, 2), "i4", sparse=True), np.copy(x), x.copy(), np.astype(x, "i2")
    xp = x.__array_namespace__(); xp.concat([xp.permute_dims(x, (1, 0)), xp.pow(xp.acos(y / 9), 2).mT])
    xp = x.__array_namespace__(); xp.astype(xp.linalg.vector_norm(x), xp.float64) * xp.ones(n) * xp.pi
"""
# Python needs a size here, or the result's rank does.
GUARDED = """
    np.squeeze(x[:1, None]), np.unstack(x, axis=1), np.polyval(v, x), np.stack(x, 1), np.arange(0, n, lr)
    np.cov(x), np.cov(v), np.cov(x, y, rowvar=False, bias=True), np.corrcoef(x), np.corrcoef(v, v * v)
    [bool(z) is True for z in (np.array_equal(x, v),)], np.array_equal(g, g) * 1, np.array_equal(g, g, True) * 1
    np.average(x, (1, 0), abs(y)), np.average(x, (1, 0), abs(y.T))
    np.allclose(x, y) * 1, np.allclose(x, x + 1e-9) * 1
"""
# What is made of `x` is then written to, and NumPy says whether `x` changes.
VIEWS_OR_COPIES = """
    np.asarray(x) | np.array(x) | np.array(x, copy=None, ndmin=3) | x.astype("f4") | x.astype("f4", copy=False)
    np.ascontiguousarray(x) | np.ascontiguousarray(x.T) | np.asfortranarray(x.T) | np.asfortranarray(x) | x.copy()
    x.ravel() | x.T.ravel() | x.T.ravel("F") | x.flatten() | x.reshape(-1, copy=True) | x.view("i4") | x.real
    np.flip(x) | np.rot90(x) | np.split(x, 2)[1] | np.moveaxis(x, 0, 1) | np.atleast_3d(x) | x[None].squeeze()
    np.einsum("ij->ji", x) | np.einsum("ij", x) | np.roll(x, 0) | np.tile(x, 1) | np.pad(x, 0) | np.diff(x, 0)
    np.concatenate([x]) | x.sum(()) | np.clip(x) | np.unstack(x)[1] | np.broadcast_arrays(x, 1)[0] | x.repeat(1, 0)
"""
REJECTED = """
    x[:0].max(0) | x[:0].argmin() | np.max(x, where=b) | np.split(x, 4, 1) | np.dot(x, y) | np.vecdot(x, v[:1])
    np.einsum("ij,jk", x, y) | np.einsum("ii", x) | np.einsum("i", x) | np.einsum("ij->k", x) | np.einsum("...j->j", x)
    i**-1 | i**i | np.bincount(ids - 9) | np.repeat(u, ids - 9) | np.quantile(x, lr + 1) | np.nanargmax(g * np.nan)
    np.pad(x, -1) | np.pad(x[:0], 1, "edge") | np.zeros(-n) | np.arange(0, 3, 0) | np.take(v, ids + 9) | np.take(v, u)
    np.diagonal(x).fill(0) | np.copyto(i, x) | np.asarray(x, "f8", copy=False) | x.squeeze(0) | np.gradient(x[:1])
    np.concatenate([]) | np.stack([x, v]) | np.average(x, 1, u) | np.linalg.norm(t, 1) | np.select([x], [y])
"""
REFUSED = """
    np.pad(x, 1, "mean") | np.unique(i, axis=0) | np.linalg.norm(x, 2) | x.view("u1") | np.gradient(v, v) | x.ravel("K")
    np.quantile(x, 0.5, method="hazen") | np.divide.reduce(x) | np.var(i, dtype=int) | np.linalg.matrix_power(sq, -1)
"""


def cells(table):
    return [cell for line in lines(table) for cell in line.split(" | ")]


@pytest.mark.parametrize(
    "line", [x for t in (POINTWISE, REDUCTIONS, SORTING, SHAPES, PRODUCTS, CREATION) for x in lines(t)]
)
def test_one_trace_serves_all_sizes(line):
    check_all_sizes(line)


@pytest.mark.parametrize("line", lines(GUARDED))
def test_functions_that_ask_for_sizes(line):
    check_line(f"[np.asarray(result) for result in ({line})]")


@pytest.mark.parametrize("made", cells(VIEWS_OR_COPIES))
def test_views_and_copies_are_numpys(made):
    check_line(f"made = {made}; made[..., 0] = 7; made")


def test_read_only_views_follow_their_base():
    check_line("seen = np.diagonal(x), np.lib.stride_tricks.sliding_window_view(x, 2, 0); x += 1; seen")


@pytest.mark.parametrize("line", cells(REJECTED))
def test_what_numpy_rejects_is_an_error(line):
    function, names = function_of(line)
    with pytest.raises((ValueError, TypeError, IndexError, ZeroDivisionError)):
        function(*arguments(names))
    with pytest.raises(ZimtError):
        run(function, *arguments(names))


@pytest.mark.parametrize("line", cells(REFUSED))
def test_unsupported_options_are_refused(line):
    with pytest.raises(UnsupportedError, match="not supported"):
        trace_line(line)


@pytest.mark.parametrize("seed", range(60))
def test_random_einsum(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcde", rng.choice([0, 1, 2, 3, 4], 5, p=[0.04, 0.16, 0.3, 0.3, 0.2]), strict=True))
    terms = ["".join(rng.choice(list(sizes), rng.integers(5))) for _ in range(rng.integers(1, 5))]
    used = sorted(set("".join(terms)))
    equation = f"{','.join(terms)}->{''.join(rng.permutation(used)[: rng.integers(len(used) + 1)])}"
    operands = [rng.standard_normal([sizes[letter] for letter in term]) for term in terms]
    check(lambda *operands: np.einsum(equation, *operands), *operands)


def test_scipy_ufuncs():
    special = pytest.importorskip("scipy.special")
    erf, expit = special.erf, special.expit
    check(lambda x, i: (erf(x), erf(i), expit(x * 99)), *arguments(["x", "i"]))


@pytest.mark.parametrize(
    "line", ["np.roll(x, 1, 0)", "np.pad(x, 2, 'edge')", "np.tile(x, 2)", "x.repeat(2, 0)", "i**2"]
)
def test_no_gather_or_check_where_views_will_do(line):
    assert not {"gather", "bind_dim"} & {node.op.name for node in trace_line(line).graph.nodes}


def test_docs_list_the_supported_functions():
    page = (Path(__file__).parents[3] / "docs" / "numpy.md").read_text()
    section = page.partition("## Supported functions")[2].partition("\n## ")[0]
    listed = set()
    for family, names in re.findall(r"^\| (.+) \| (.+) \|$", section, re.M)[1:]:
        pattern = family.strip("`") if "*" in family else "*"
        listed |= {pattern.replace("*", name) for name in names.split()}
    outers = {f"{ufunc.__name__}.outer" for ufunc in OPS if ufunc.nin == 2}
    assert listed == IMPLEMENTATIONS.keys() - outers - {"array_namespace", "ndarray.getitem", "ndarray.setitem"}
