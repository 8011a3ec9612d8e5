"""States, which append to a model's caches in place."""

import copy
import gc

import numpy as np
import pytest

import zimt
import zimt_runtime
from export_helpers import STRICT, run
from onnx_helpers import assert_close, normal, onnxruntime_of, parse

# The keys are kept transposed, so the two caches grow along different axes. `late` fails after both are written.
DECODER = parse(
    """(float[b, 2, 8, past] old_k, int64[b, n] ids, float[b, 2, past, 8] old_v, int64[1] late)
        => (float[b, 2, 8, total] k, float[b, 2, n, 1] y, float[b, 2, total, 8] v) {
        x = Gather(table, ids)
        q = Transpose<perm = [0, 2, 1, 3]>(x)
        new_k = Transpose<perm = [0, 2, 3, 1]>(x)
        new_v = Tanh(q)
        k = Concat<axis = 3>(old_k, new_k)
        v = Concat<axis = 2>(old_v, new_v)
        scores = MatMul(q, k)
        p = Softmax(scores)
        mixed = MatMul(p, v)
        y = Gather<axis = 3>(mixed, late)
    }""",
    table=normal(30, 2, 8),
)


@pytest.fixture(scope="module")
def model():
    return zimt.compile(DECODER)


def tokens(batch, count, late=3):
    return {"ids": np.random.default_rng([batch, count]).integers(0, 30, (batch, count)), "late": np.array([late])}


def empty(batch):
    return {"old_k": normal(batch, 2, 8, 0), "old_v": normal(batch, 2, 0, 8)}


def follow(state, caches, counts):
    """Checks each step against ONNX Runtime, and gives the caches after the last."""
    reference = onnxruntime_of(DECODER)
    for count in counts:
        feed = tokens(len(caches["old_k"]), count)
        expected = reference(feed | caches)
        caches = {"old_k": expected.pop("k"), "old_v": expected.pop("v")}
        assert_close(state.run(feed), expected)
        assert_close(state.read(), caches)
        assert state.length == caches["old_v"].shape[2]
    return caches


def test_a_state_gives_the_bits_of_plain_calls_from_the_same_code(model):
    state, caches = model.state(), empty(2)
    assert state.ties == {"old_k": "k", "old_v": "v"}
    assert [port.name for port in (*state.inputs, *state.outputs)] == ["ids", "late", "y"]
    for count in 3, 1, 1, 1, 1, 40, 1:
        plain = model.run(tokens(2, count) | caches)
        caches = {"old_k": plain["k"], "old_v": plain["v"]}
        np.testing.assert_array_equal(state(*tokens(2, count).values()), plain["y"])
    assert_close(state.read(), caches, rtol=0, atol=0)
    assert model.compilations == 1


def test_states_are_independent_and_outlive_their_model():
    model = zimt.compile(DECODER)
    first, second = model.state(), model.state()
    del model
    gc.collect()
    caches = follow(first, empty(2), [5, 1])
    follow(second, empty(3), [1, 1, 1, 9])
    follow(first, caches, [1, 20])
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(first)


def test_truncating_resetting_and_writing(model):
    state = model.state()
    assert state.read()["old_k"].shape == (0, 2, 8, 0)
    caches = follow(state, empty(2), [9])
    shorter = {"old_k": caches["old_k"][..., :4], "old_v": caches["old_v"][:, :, :4]}
    state.truncate(4)
    follow(state, shorter, [1, 2])
    for batch in 2, 3, 1:
        state.reset()
        follow(state, empty(batch), [2, 1])
    state.write(caches)
    state.truncate(4)
    follow(state, shorter, [1, 1, 30])


def test_a_failure_leaves_the_state_as_it_was(model):
    state = model.state()
    with pytest.raises(zimt.ZimtError, match="index 8 is out of range"):
        state.run(tokens(3, 2, late=8))
    caches = follow(state, empty(2), [4])
    faults = {
        "index 8 is out of range": lambda: state.run(tokens(2, 1, late=8)),
        "index 9 is out of range": lambda: state.run(tokens(2, 50, late=9)),
        "axis 0 has size": lambda: state.run(tokens(3, 1)),
        "there is no input 'old_k'": lambda: state.run(tokens(2, 1) | caches),
        "from 0 to 4": lambda: state.truncate(5),
        "the length is -1": lambda: state.truncate(-1),
        "the length is 1.0": lambda: state.truncate(1.0),
        "old_v has length 0, but old_k has 4": lambda: state.write(caches | {"old_v": empty(2)["old_v"]}),
        "'old_v' is missing": lambda: state.write({"old_k": caches["old_k"]}),
    }
    for message, fault in faults.items():
        with pytest.raises(zimt.ZimtError, match=message):
            fault()
        assert_close(state.read(), caches)
    follow(state, caches, [1, 50])


def test_a_function_with_captured_arrays_and_a_length_that_depends_on_data():
    gain = np.ones(3, np.float32)

    def keep_positive(log, rows):
        longer = np.concatenate([log, rows[:1] * 0, rows[rows[:, 0] > 0] * gain])
        return longer, longer.sum(0) + log.sum(0)

    state, log = zimt.compile(keep_positive, inputs=["f32[n, 3]", "f32[m, 3]"]).state(), normal(0, 3)
    for count in 5, 1, 2, 40:
        gain += 1
        log, total = keep_positive(log, normal(count, 3))
        np.testing.assert_allclose(state(normal(count, 3)), total, rtol=1e-5)
        np.testing.assert_array_equal(state.read()["log"], log)


def test_a_model_without_a_cache_has_no_state():
    with pytest.raises(zimt.ZimtError, match="no cache"):
        zimt.compile(lambda log, x: np.concatenate([x * 2, log]), inputs=["f32[n]", "f32[m]"]).state()


def test_an_export_has_states_in_python_and_in_c(model, tmp_path):
    model.export(tmp_path)
    cycle = [zimt_runtime.load(tmp_path).state()]
    follow(cycle[0], empty(2), [3, 1, 9])
    cycle.append(cycle)
    del cycle
    gc.collect()  # must close the state, the model and the library in that order
    (tmp_path / "steps.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        int main(void) {
            model_model *model;
            model_state *state;
            zimt_error error;
            char text[200];
            if (model_open(&model, "model.weights", NULL, NULL) || model_state_open(&state, model, NULL)) return 1;
            int64_t id, late = 3, ones[] = {1, 1}, sizes[4], strides[4];
            zimt_tensor inputs[] = {{&id, ones, NULL, ZIMT_INT + 8, 2, 0}, {&late, ones, NULL, ZIMT_INT + 8, 1, 0}};
            zimt_tensor y = {.sizes = sizes}, view = {.sizes = sizes, .strides = strides};
            void *place = NULL;
            for (id = 0; id < 20; id++) {
                if (model_state_run(state, inputs, &y, NULL)) return 1;
                printf("%.9g ", *(float *)y.data);
                model_release(model, &y);
                model_state_view(state, 1, &view);
                printf("%d ", view.data != place);
                place = view.data;
            }
            model_state_truncate(state, 21, &error);
            printf("\\n%s, %d, %d", model_explain(&error, text, 200), (int)model_state_length(state), (int)sizes[2]);
            model_state_close(state);
            model_close(model);
        }""")
    run("cc", *STRICT, "steps.c", "libmodel.a", "-lm", "-ldl", "-pthread", "-o", "steps", cwd=tmp_path)
    numbers, ending = run("./steps", cwd=tmp_path).splitlines()
    results, moved = np.float32(numbers.split()).reshape(20, 2).T
    state = model.state()
    np.testing.assert_allclose(results, [state([[token]], [3]).flat[0] for token in range(20)], rtol=1e-5)
    assert np.flatnonzero(moved).tolist() == [0, 2, 6, 14]
    assert ending == "a length of 21 does not fit caches of length 20, 20, 20"
