"""What a user reads after a mistake."""

from pathlib import Path

import numpy as np
import pytest

import zimt
from cli_helpers import TABLE, save_model

IDS = np.array([[0, 1, 2], [3, 4, 0]])
FEED = {"ids": IDS, "mask": IDS, "scale": np.ones(4, np.float32)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return zimt.compile(save_model(tmp_path_factory.mktemp("models") / "lookup.onnx"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"idz": IDS}, r"there is no input 'idz'\. This model takes ids: int64\[batch_size, sequence_length\], mask"),
        ({"ids": IDS[0]}, r"ids: the rank is 1 \(shape \[3\]\), but this model takes int64\[batch_size, sequence_"),
        ({"scale": np.ones(5, np.float32)}, "scale: axis 0 has size 5, but this model needs 4"),
        ({"mask": IDS[:, :2]}, r"mask: axis 1 has size 2, but this model needs 3 \(sequence_length\)"),
        ({"scale": np.ones(4)}, "scale: float64 does not cast without loss to float32"),
        ({"ids": IDS + 0.5}, "ids: float64 does not cast without loss to int64"),
        ({"ids": np.full((2, 3), 2**63, np.uint64)}, "ids: uint64 does not cast without loss to int64"),
        ({"ids": [[1, 2], [3]]}, "ids: this list is not an array"),
        ({"ids": None}, "ids: this NoneType is not an array"),
        ({"ids": IDS + 1}, "ids: Gather at node 'rows': index 5 is out of range for an axis of size 5"),
    ],
)
def test_a_wrong_input_is_named_and_leaves_the_model_working(model, change, message):
    with pytest.raises(zimt.ZimtError, match=f"^{message}"):
        model.run(FEED | change)
    np.testing.assert_array_equal(model.run(FEED)["hidden"], TABLE[IDS])


def test_missing_inputs(model):
    with pytest.raises(zimt.ZimtError, match=r"^input 'mask' is missing; input 'scale' is missing\."):
        model.run({"ids": IDS})
    with pytest.raises(zimt.ZimtError, match=r"^this model takes 3 inputs \(ids: .*\), but was given 1$"):
        model(IDS)
    with pytest.raises(zimt.ZimtError, match=r"^run takes a dict of the inputs by name \(ids, mask, scale\), not list"):
        model.run([IDS])


def test_a_missing_file(tmp_path):
    with pytest.raises(zimt.ZimtError, match=r"cannot read .*absent\.onnx: No such file"):
        zimt.compile(tmp_path / "absent.onnx")


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.9])
def test_a_truncated_file(tmp_path, kept):
    path = Path(save_model(tmp_path / "cut.onnx"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(zimt.ZimtError, match=r"cut\.onnx.*truncated"):
        zimt.compile(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": None}, "a function, and only a function, is compiled with a list"),
        ({"inputs": "f32[n]"}, "a function, and only a function, is compiled with a list"),
        ({"inputs": ["f32[n]", "f32[n]"]}, "inputs has 2 entries, which the function cannot take"),
        ({"shapes": {"batch": 1}}, "shapes names 'batch', but this model's dims are: n"),
        ({"shapes": {"n": (5, 2)}}, r"shapes gives n as \(5, 2\), but takes a size or a pair"),
        ({"threads": 0}, "threads is 0, but must be"),
        ({"threads": 2.0}, r"threads is 2\.0, but must be"),
        ({"target": "tpu"}, "target 'tpu' is not available"),
        ({"cpu": "z80"}, "unknown cpu 'z80'"),
    ],
)
def test_a_wrong_option(options, message):
    with pytest.raises(zimt.ZimtError, match=message):
        zimt.compile(lambda x: x + 1, **{"inputs": ["f32[n]"]} | options)
