import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from cli_helpers import TABLE, save_model
from zimt.cli import main


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model("model.onnx")
    np.savez("in.npz", ids=[[4, 0, 2]], mask=[[1, 1, 0]], scale=np.float32([1, 2, 3, 4]))


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_help_needs_no_compiler():
    modules = python("-X", "importtime", "-m", "zimt", "run", "--help")
    assert modules.returncode == 0
    assert "--shape" in modules.stdout
    assert "zimt.cli.arguments" in modules.stderr
    assert not re.findall(r"\b(?:llvmlite|onnx|zimt\.(?:driver|graph|frontends))\b", modules.stderr)


def test_run_shows_and_saves_the_outputs(capsys):
    assert main(["run", "model.onnx", "in.npz", "-o", "out.npz", "--threads", "1"]) == 0
    with np.load("out.npz") as saved:
        assert list(saved) == ["hidden", "lengths"]
        np.testing.assert_array_equal(saved["hidden"], TABLE[[[4, 0, 2]]] * [1, 2, 3, 4])
        assert saved["lengths"].tolist() == [2]
    assert re.search(r"hidden +float32\[1, 3, 4\] +0 +25 +76", capsys.readouterr().out)


@pytest.mark.parametrize(("sizes", "shown"), [("batch=8,seq=128", "[8, 128, 4]"), ("batch=0,seq=3", "[0, 3, 4]")])
def test_run_on_random_inputs(capsys, sizes, shown):
    assert main(["run", "model.onnx", "--shape", sizes]) == 0
    assert f"float32{shown}" in capsys.readouterr().out


def test_names_are_not_markup(capsys):
    model = onnx.load("model.onnx")
    model.graph.output[1].name = model.graph.node[-1].output[0] = name = "[/bold][red]x:smile:"
    onnx.save(model, "model.onnx")
    assert main(["run", "model.onnx"]) == 0
    assert name in capsys.readouterr().out


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("[red]absent.onnx", "[red]absent.onnx"),
        ("model.onnx --shape tokens=3", "batch_size, sequence_length"),
        ("model.onnx idz=big.npy", "there is no input 'idz'"),
        ("model.onnx ids=big.npy --shape batch=1", "99"),
    ],
)
def test_a_fault_is_a_message(capsys, command, arguments, message):
    np.save("big.npy", [[99]])
    assert main([command, *arguments.split()]) == 1
    error = capsys.readouterr().err
    assert error.startswith("zimt: error: ")
    assert message in error


def test_the_process_fails_without_a_traceback():
    result = python("-m", "zimt", "run", "in.npz")
    assert result.returncode == 1
    assert "in.npz" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run m --shape batch", "not of the form batch=8,seq=128"),
        ("run m --shape batch=-1", "at least 0"),
        ("run m --threads 0", "at least 1"),
        ("run m -o model.onnx", "does not end in .npz"),
        ("bench m --against tvm", "'tvm' is not one of onnxruntime, openvino"),
    ],
)
def test_bad_options_are_usage_errors(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("peer", ["onnxruntime", "openvino"])
def test_bench_races_a_peer(capsys, peer):
    if not find_spec(peer):  # importing OpenVINO here would send its telemetry
        pytest.skip(f"{peer} is not installed")
    assert main(["bench", "model.onnx", "--shape", "batch=2,seq=5", "--against", peer, "--rounds", "1"]) == 0
    shown = capsys.readouterr().out
    assert "ids: int64[2, 5]" in shown
    assert re.search(r"zimt .* 1\.00x", shown)
    assert re.search(rf"{peer} .*\dx +0\.0e\+00", shown)


def test_a_missing_peer_says_how_to_install_it(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert main(["bench", "model.onnx", "--against", "onnxruntime,openvino"]) == 1
    assert capsys.readouterr().err.endswith("pip install openvino\n")


def test_demo_compiles_once(capsys):
    assert main(["demo"]) == 0
    shown = capsys.readouterr().out
    assert "All 4 sizes match NumPy. Compilations: 1." in shown
    assert re.search(r"(?m)^ +attention ", shown)
