"""Indexing, views and writes, against NumPy."""

import random

import numpy as np
import pytest

from tracing_helpers import assert_same, check, execute, floats, run
from zimt.errors import InputError, ShapeError, UnsupportedError
from zimt.frontends.numpy import trace_call


def op_names(f, *args):
    return [node.op.name for node in trace_call(f, args, {}).graph.nodes]


def random_slice(rng):
    return slice(*(rng.choice([None, None, *range(-5, 6)]) for _ in range(2)), rng.choice([None, 1, 2, -1, -2]))


def random_key(rng, shape, advanced):
    key, axis, length = [], 0, rng.choice([1, 2])
    kinds = ["slice", "slice", "int", "new", "ellipsis"] + ["array", "array", "mask", "column"] * advanced
    while axis < len(shape) and rng.random() < 0.85:
        kind, size = rng.choice(kinds), shape[axis]
        if kind == "new":
            key.append(None)
            continue
        if kind == "ellipsis":
            kinds.remove(kind)
            axis = rng.randint(axis, len(shape))
            key.append(...)
            continue
        if kind == "slice" or size == 0:
            key.append(random_slice(rng))
        elif kind == "int":
            key.append(rng.randrange(-size, size))
        elif kind == "mask":
            key.append(np.isin(np.arange(size), rng.sample(range(size), min(size, length))))
        else:
            key.append(
                np.array([rng.randrange(-size, size) for _ in range(length)]).reshape(-1, *[1] * (kind == "column"))
            )
        axis += 1
    return tuple(key + [slice(None)] * (len(shape) - axis) * ("ellipsis" not in kinds))


@pytest.mark.parametrize("seed", range(10))
def test_random_indexing(seed):
    def read_and_write(x, key, new):
        before = x[key].copy()
        x[key] = new
        x[key] += 1
        return before

    rng = random.Random(seed)
    for _ in range(20):
        x = floats(*(rng.choice([0, 1, 3, 4, 5]) for _ in range(rng.randint(1, 4))))
        key = random_key(rng, x.shape, advanced=True)
        shape = x[key].shape
        check(read_and_write, x, key, floats(*shape[rng.randint(0, len(shape)) :], seed=1))


def apply_steps(x, steps):
    arrays = [x]
    for source, action, argument in steps:
        array = arrays[source]
        if action == "add":
            array += argument
        elif action == "index":
            arrays.append(array[argument])
        else:
            arrays.append(getattr(array, action)(*argument))
    return arrays


@pytest.mark.parametrize("seed", range(10))
def test_random_writes_through_views(seed):
    rng = random.Random(seed)
    for _ in range(15):
        shape, perm, steps = [rng.choice([1, 2, 4, 6]) for _ in range(3)], rng.sample(range(3), 3), []

        def fresh(shape=shape, perm=perm):
            return floats(*shape).transpose(perm)

        for _ in range(8):
            arrays = apply_steps(fresh(), steps)
            source = rng.randrange(len(arrays))
            array = arrays[source]
            sizes = rng.choice([(-1,), (2, -1), (-1, 2), (1, -1), (*array.shape[:1], -1)])
            step = rng.choice(
                [("add", rng.random())] * 2
                + [("index", random_key(rng, array.shape, advanced=False)), ("ravel", ()), ("copy", ())]
                + [("transpose", tuple(rng.sample(range(array.ndim), array.ndim)))]
                + [("reshape", sizes)] * 2 * (array.size > 0 and array.size % 2 == 0)
            )
            steps.append((source, *step))
        ours, theirs = fresh(), fresh()
        traced = trace_call(apply_steps, (ours, steps), {}, static_argnames=["steps"])
        assert_same(execute(traced, ours, steps), apply_steps(theirs, steps))
        assert_same(ours, theirs)


def test_overlapping_and_out():
    def f(u, v):
        u[1:] = u[:-1]
        np.add(u, v, out=v)
        np.multiply(u, 2, v, where=u > 0)
        np.sum(v[None], axis=0, out=u)
        first = u[0]
        first += 1
        u[0], u[1] = u[1], u[0]
        return first

    check(f, floats(6), floats(6, seed=1))


def test_only_written_regions_are_stored():
    def f(cache, row, position):
        cache.T[1:][:, position] = row

    traced = trace_call(f, (floats(8, 4), floats(3), 2), {})
    *others, write = traced.graph.nodes
    assert (write.op.name, str(write.op.starts), write.inputs[1].shape[0]) == ("write", "(position, 1)", 1)
    assert "update_slice" not in [node.op.name for node in others]
    cache, expected = floats(9, 6), floats(9, 6)
    execute(traced, cache, floats(5), 7)
    f(expected, floats(5), 7)
    assert_same(cache, expected)


def test_a_position_from_data_is_a_view():
    def f(x, ids):
        row = x[ids[0]]
        row += 1
        x[:, ids[1]] = 0
        return row, x[ids[0], ids[1]], x[: ids[0]], x[ids[0] :, -1]

    check(f, floats(4, 3), np.array([2, -1]))


def test_an_index_array_of_rank_0_copies():
    def f(x, position):
        row = x[position]
        row += 1
        return row

    check(f, floats(4, 3), np.array(2))


def test_writes_that_numpy_refuses():
    def add(x, y):
        x += y

    frozen = floats(3)
    frozen.flags.writeable = False
    for f, args, message in [
        (add, (frozen, 1), "read-only"),
        (lambda x: add(np.broadcast_to(x, (2, 3)), 1), (floats(3),), "read-only"),
        (add, (np.arange(3), 0.5), "float64 does not cast to int64"),
        (add, (floats(3), floats(2, 3)), "does not fit"),
        (add, (floats(1), floats(3)), "do not broadcast"),
        (lambda x: x[3], (floats(3),), "less than the size"),
        (lambda x: x[0, 0], (floats(3),), "only 1"),
        (lambda x: x[x[1:] > 0], (floats(3),), "mask must match"),
    ]:
        with pytest.raises(ShapeError, match=message):
            trace_call(f, args, {})
    with pytest.raises(InputError, match="out of range"):
        run(lambda x, ids: x[ids], floats(3), np.array([3]))


def test_a_reshape_of_unknown_layout_is_never_guessed():
    def f(x, read_base):
        base = x.T * 2
        flat = base.reshape(-1)
        flat[0] = 0
        return base if read_base else flat

    check(f, floats(2, 3), False)
    with pytest.raises(UnsupportedError, match=r"call \.copy\(\)"):
        run(f, floats(2, 3), True)


def test_masked_assignment_is_a_select():
    def f(x, y):
        x[x < 0] = 0
        x[y > 0] *= 2
        big = x > 1
        y[big] = np.exp(x[big]) - y[big]
        x[y[:, 0] > 0] = y[0]

    check(f, floats(5, 4), floats(5, 4, seed=1))
    assert not {"bind_dim", "scatter", "scan", "reduce"} & set(op_names(f, floats(5, 4), floats(5, 4)))


def test_masks_give_sizes_from_data():
    def f(x, y):
        mask = x > 0
        chosen = x[mask] + y[mask]
        y[mask] = chosen[::-1]
        return (
            chosen,
            len(chosen),
            chosen.sum() / (chosen.size + 1),
            x[:, y[:1].sum(axis=0) > 0],
            x[True],
            x[None, False],
        )

    traced = trace_call(f, (floats(3, 4), floats(3, 4)), {})
    for shape in (3, 4), (0, 2), (1, 1), (6, 1):
        ours, theirs = floats(*shape, seed=1), floats(*shape, seed=1)
        assert_same(execute(traced, floats(*shape), ours), f(floats(*shape), theirs))
        assert_same(ours, theirs)


@pytest.mark.parametrize("signs", [(1, -1, -1), (1, 1, 1)])
def test_a_size_from_data_stretches(signs):
    def f(x, y):
        return x[x > 0] * y, x[x > 0] + y[y > 0], y[y > 2] - x[x > 0]

    check(f, np.array(signs, np.float32), np.array([1, 2, 3], np.float32))
