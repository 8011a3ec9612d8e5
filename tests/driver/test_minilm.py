"""The published all-MiniLM-L6-v2, unedited and compiled once, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import zimt
from export_helpers import build_host, run, write_cases
from zimt.errors import ModelFileError
from zimt.frontends.hub import download

URL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
VOCABULARY = 30522


@pytest.fixture(scope="module")
def path():
    try:
        return download(URL)
    except ModelFileError as error:
        pytest.skip(f"the model could not be downloaded: {error}")


@pytest.fixture(scope="module")
def model(path):
    return zimt.compile(URL)


@pytest.fixture(scope="module")
def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def feed_of(lengths, tokens):
    rng = np.random.default_rng([tokens, *lengths])
    mask = (np.arange(tokens) < np.array(lengths)[:, None]).astype(np.int64)
    ids, types = rng.integers(0, VOCABULARY, mask.shape), rng.integers(0, 2, mask.shape)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": types}


@pytest.mark.parametrize(
    ("lengths", "tokens"),
    [
        ([1], 1),
        ([16], 16),
        ([129], 129),
        ([512], 512),
        ([1] * 32, 1),
        (range(1, 33), 32),
        ([7, 7, 7], 7),
        ([65, 3, 64, 17, 40], 65),
        ([300, 11], 300),
        ([20, 0, 9], 20),  # one row is all padding
    ],
)
def test_it_matches_onnxruntime(model, session, lengths, tokens):
    feed = feed_of(lengths, tokens)
    ours, (theirs,) = model.run(feed)["last_hidden_state"], session.run(None, feed)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert (np.linalg.norm(ours - theirs, axis=(1, 2)) / np.linalg.norm(theirs, axis=(1, 2))).max() <= 1e-5
    assert model.compilations == 1


def test_its_layers_share_their_kernels(model):
    assert len(model.kernels) <= 14


def test_too_many_tokens(model):
    with pytest.raises(zimt.ZimtError, match=r"^input_ids: sequence_length is 513, but this model takes at most 512"):
        model.run(feed_of([513], 513))


def test_a_token_id_out_of_range(model):
    feed = feed_of([5], 5)
    feed["input_ids"][0, 3] = VOCABULARY + 7
    with pytest.raises(zimt.ZimtError, match=r"^input_ids: .*index 30529 is out of range .* 30522"):
        model.run(feed)


@pytest.mark.parametrize("sanitizers", ["address,undefined,float-cast-overflow", "thread"])
def test_a_c_program_runs_it_cleanly_from_several_threads(model, session, tmp_path, sanitizers):
    model.export(tmp_path / "out", target="c")
    feeds = [feed_of(lengths, max(lengths)) for lengths in ([1], [7, 3], [19])]
    cases = write_cases(tmp_path, [(feed.values(), session.run(None, feed)[0]) for feed in feeds])
    host = build_host(tmp_path / "out", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all")
    # ThreadSanitizer needs the address space that it expects.
    assert run("setarch", "-R", host, tmp_path / "out/model.weights", *cases).endswith(" parallel\n")
