import sys
from unittest.mock import MagicMock

import huggingface_hub
import numpy as np
import onnx
import pytest
from huggingface_hub import errors

from onnx_helpers import normal, parse
from zimt.errors import ModelFileError
from zimt.frontends.hub import download
from zimt.frontends.onnx import read_model


@pytest.fixture(autouse=True)
def fetch(monkeypatch):
    mock = MagicMock()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock)
    return mock


def test_external_data_comes_from_the_same_commit(tmp_path, fetch):
    remote, snapshot = tmp_path / "remote", tmp_path / "snapshots/c0ffee"
    for folder in remote, snapshot:
        (folder / "onnx").mkdir(parents=True)
    model = parse("() => (y) { y = Add(a, b) }", a=normal(500), b=normal(500, seed=1))
    onnx.save(model, remote / "onnx/model.onnx", save_as_external_data=True, location="model.data")
    fetch.side_effect = lambda repository, file, revision: str((remote / file).rename(snapshot / file))

    path = download("hf://owner/name/onnx/model.onnx")

    np.testing.assert_array_equal(read_model(path).graph.weights["a"], normal(500))
    assert [(*call.args, call.kwargs["revision"]) for call in fetch.call_args_list] == [
        ("owner/name", "onnx/model.onnx", None),
        ("owner/name", "onnx/model.data", "c0ffee"),
    ]


@pytest.mark.parametrize("url", ["hf://", "hf://owner/name", "hf://owner/name/", "hf://a/b/../c.onnx", "a/b/c.onnx"])
def test_malformed_path(fetch, url):
    with pytest.raises(ModelFileError, match="hf://OWNER/REPO/FILE"):
        download(url)
    fetch.assert_not_called()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.RepositoryNotFoundError("401", response=MagicMock()), "no such repository"),
        (errors.GatedRepoError("403", response=MagicMock()), "gated"),
        (errors.EntryNotFoundError("404"), "no such file"),
        (errors.LocalEntryNotFoundError("offline"), "not in the cache.*offline"),
        (errors.HFValidationError("bad repository name"), "bad repository name"),
    ],
)
def test_failed_download(fetch, error, message):
    fetch.side_effect = error
    with pytest.raises(ModelFileError, match=f"hf://owner/name/model.onnx: .*{message}"):
        download("hf://owner/name/model.onnx")


def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModelFileError, match=r"pip install 'zimt\[hub\]'"):
        download("hf://owner/name/model.onnx")
