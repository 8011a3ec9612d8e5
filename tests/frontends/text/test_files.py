"""The pair of files: reading it, saving it, and the stored pair of format version 1."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from compile_helpers import assert_near, compile_graph
from graph_helpers import build
from text_helpers import load
from zimt.errors import InputError, ModelFileError
from zimt.frontends.text import read_graph, write_graph
from zimt.graph.printer import dump_graph
from zimt.ops.sources import constant, constant_array
from zimt.shapes import Constraints

ROOT = Path(__file__).parents[3]
STORED = ROOT / "tests" / "data" / "format1" / "model.zir"
BUDGET = np.zeros(200, np.uint8)


def save(path, number):
    write_graph(build(lambda: constant(np.full(100, number))), path)


def saved_number(path):
    return constant_array(load(path).outputs[0])[0]


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "model.zir", 1)
    return tmp_path / "model.zir"


@pytest.fixture
def weights(path):
    (only,) = path.parent.glob("*.safetensors")
    return only


@pytest.fixture(scope="module")
def stored():
    return compile_graph(load(STORED))


@pytest.mark.parametrize("name", ["case0.npz", "case1.npz"])
def test_format_1_gives_the_recorded_results(stored, name):
    with np.load(STORED.with_name(name)) as case:
        *results, special = stored(case["ids"], BUDGET, case["steps"])
        for result, key in zip(results, ["scores", "second", "range"], strict=True):
            assert_near(result, case[key], 1e-5)
    assert special.view(np.uint32).tolist() == [[0x3DCCCCCD, 0xFF800000], [0x7FC00000, 0xFFC00001]]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((65, 2), r"ids: batch size is 65, but this model takes at most 64 \(because of the shapes option\)"),
        ((2, 3), "needs a multiple of 2"),
        ((60, 4), "check at model.py:3: there are too many tokens: 240 and 200"),
        ((1, 2), "index at model.py:9: an index must be less"),
    ],
)
def test_format_1_keeps_its_constraints(stored, shape, message):
    with pytest.raises(InputError, match=message):
        stored(np.zeros(shape, np.int64), BUDGET, np.array(1))


def test_facts_can_be_added_before_the_graph_is_built():
    known = Constraints()
    reading = read_graph(STORED, known)
    assert str(reading.shapes) == "[(batch size, seq), (limit,), ()]"
    assert reading.files == (STORED, *STORED.parent.glob("*.safetensors"))
    batch, seq = reading.shapes[0]
    known.require(batch, "==", 3, "")
    known.require(seq, "<=", 5, "")
    graph = reading.build()
    assert str(graph.outputs[0].type) == "f32[3*(seq//2)]"
    with pytest.raises(InputError, match="seq is 6, but this model takes at most 4"):
        compile_graph(graph)(np.zeros((3, 6), np.int64), BUDGET, np.array(1))


def test_facts_that_the_file_rules_out_are_refused():
    known = Constraints()
    reading = read_graph(STORED, known)
    known.require(reading.shapes[0][1], "==", 3, "")
    with pytest.raises(ModelFileError, match=r"model\.zir:4:1: .*multiple of 2"):
        reading.build()


def test_the_text_is_the_same_in_every_process():
    code = """if True:
        import numpy as np, sys
        from zimt.frontends.numpy import trace_call
        from zimt.graph.printer import dump_graph
        def function(x, y, z):
            return (x[1:] * y).reshape(2, -1)[:len(z)] + np.concatenate([z, y.ravel()])[::3].sum(), z[z > 0]
        print(dump_graph(trace_call(function, (np.ones((5, 3)), np.ones((4, 3)), np.ones(7)), {}).graph)[0])"""
    runs = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    first, second = (subprocess.check_output([sys.executable, "-c", code], env=env) for env in runs)
    assert first.startswith(b"zir 1")
    assert first == second


def test_the_manual_shows_graphs_that_load(tmp_path):
    examples = re.findall(r"```text\n(.*?)```", (ROOT / "docs" / "graph-text.md").read_text(), re.DOTALL)
    for example in examples:
        (tmp_path / "example.zir").write_text(example)
        assert load(tmp_path / "example.zir").nodes
    assert dump_graph(load(tmp_path / "example.zir"))[0] == examples[-1]


def test_line_ends_blanks_and_comments_change_nothing(tmp_path):
    copy = shutil.copytree(STORED.parent, tmp_path / "copy") / STORED.name
    lines = STORED.read_text("utf-8").splitlines()
    edited = "".join(line + [" \t\r\n\r\n", " # it's a {note}\r\n"][at % 2] for at, line in enumerate(lines))
    copy.write_bytes(f"# a comment\r\n{edited}".encode("utf-8-sig"))
    assert dump_graph(load(copy))[0] == dump_graph(load(STORED))[0]


def test_unreadable_text(tmp_path):
    with pytest.raises(ModelFileError, match=r"cannot read .*none\.zir: No such file"):
        load(tmp_path / "none.zir")
    (tmp_path / "latin.zir").write_bytes(b"zir 1\n# gr\xf6\xdfe")
    with pytest.raises(ModelFileError, match=r"latin\.zir:2:5: the text is not UTF-8"):
        load(tmp_path / "latin.zir")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-8]), "is truncated"),
        (lambda file: file.write_bytes(b""), "is truncated"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1] + b"\1"), "has another digest"),
        (lambda file: (file.unlink(), file.mkdir()), "is not a regular file"),
    ],
)
def test_damaged_weights_are_refused(path, weights, damage, cause):
    damage(weights)
    with pytest.raises(ModelFileError, match=rf"model\.zir:2:1: the weights file '{weights.name}' {cause}"):
        load(path)


def test_weights_cannot_be_outside_the_folder(path, weights):
    inner = path.parent / "inner" / path.name
    inner.parent.mkdir()
    for name in f"../{weights.name}", str(weights):
        inner.write_text(path.read_text().replace(weights.name, name))
        with pytest.raises(ModelFileError, match="2:9: the weights file must be in the text's own folder"):
            load(inner)
    shutil.copy(path, inner)
    inner.with_name(weights.name).symlink_to(weights)
    with pytest.raises(ModelFileError, match="leaves the text's folder"):
        load(inner)


def test_saving_again_leaves_one_pair(path):
    for number in 2, 2:
        save(path, number)
        assert saved_number(path) == 2
        assert len({file.stat().st_mode for file in path.parent.iterdir()}) == 1
        assert sorted(file.suffix for file in path.parent.iterdir()) == [".safetensors", ".zir"]


def test_a_copy_of_the_text_keeps_its_weights(path):
    backup = shutil.copy(path, path.with_name("backup.zir"))
    save(path, 2)
    assert (saved_number(backup), saved_number(path)) == (1, 2)


def test_the_users_own_safetensors_files_are_left_alone(path, weights):
    theirs = [path.with_suffix(".safetensors"), weights]
    for file in theirs:
        save_file({"w0": np.full(100, 7)}, file)
    path.write_text(re.sub(r"weights\(.*", "weights('model.safetensors')", path.read_text()))
    assert saved_number(path) == 7
    save(path, 1)
    assert saved_number(path) == 1
    assert [load_file(file)["w0"][0] for file in theirs] == [7, 7]


@pytest.mark.parametrize("suffix", [".safetensors", ".zir"])
def test_an_interrupted_save_leaves_the_old_pair(path, suffix, monkeypatch):
    replace = Path.replace

    def interrupt(draft, target):
        if target.suffix == suffix:
            raise KeyboardInterrupt
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(path, 2)
    assert saved_number(path) == 1
    assert not list(path.parent.glob(".*"))


def test_saving_into_a_missing_folder(tmp_path):
    with pytest.raises(ModelFileError, match=r"cannot save .*model\.zir: No such file"):
        save(tmp_path / "none" / "model.zir", 1)
