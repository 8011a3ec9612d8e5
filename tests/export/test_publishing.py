"""A folder holds one whole export at every moment, and its other files are safe."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import zimt
import zimt_runtime
from zimt.driver.exporting import publishing

ONES = np.ones(100, np.float32)


def scaling_by(factor):
    weight = ONES * factor
    return zimt.compile(lambda x: x * weight, inputs=["f32[100]"])


def factor_of(folder):
    return zimt_runtime.load(folder)(ONES)[0]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    scaling_by(1).export(root / "old", target="c")
    scaling_by(2).export(root / "new", target="cpu")
    return root / "old", root / "new"


def publish(source, folder):
    with publishing.staged(folder) as stage:
        shutil.copytree(source, stage, dirs_exist_ok=True)


@pytest.mark.parametrize("killed", [False, True])
def test_an_interruption_at_any_step_leaves_the_previous_export(exports, tmp_path, monkeypatch, killed):
    old, new = exports
    for steps in itertools.count():
        folder, wreck, moves = (
            shutil.copytree(old, tmp_path / f"{steps}"),
            tmp_path / f"wreck{steps}",
            itertools.count(),
        )

        def move(source, destination, folder=folder, wreck=wreck, moves=moves, steps=steps):
            if next(moves) == steps:
                shutil.copytree(folder, wreck)  # what a kill leaves
                raise KeyboardInterrupt
            os.replace(source, destination)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", move)
            patch.setattr(Path, "rename", move)
            try:
                publish(new, folder)
                break
            except KeyboardInterrupt:
                pass
        if killed:
            assert factor_of(wreck) == 1
            publish(new, wreck)
            assert contents(wreck) == contents(new)
        else:
            assert contents(folder) == contents(old)
    assert steps > len(contents(old)) + len(contents(new))
    assert contents(folder) == contents(new)


def test_a_failing_compiler_leaves_the_previous_export(exports, tmp_path, monkeypatch):
    folder, model = shutil.copytree(exports[0], tmp_path / "out"), scaling_by(5)
    monkeypatch.setenv("CC", "false")
    with pytest.raises(zimt.ZimtError, match="failed"):
        model.export(folder)
    assert contents(folder) == contents(exports[0])


@pytest.mark.parametrize("name", ["main.c", "Makefile", "manifest.json", "model.h", "libmodel.so"])
def test_other_files_are_never_overwritten(exports, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(zimt.ZimtError, match=name):
        publish(exports[1], tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_other_files_and_an_edited_example_stay(exports, tmp_path):
    own = {"notes.txt": b"mine", "src/mine.c": b"mine", "main.c": b"edited"}
    publish(exports[0], tmp_path)
    for name, text in own.items():
        (tmp_path / name).write_bytes(text)
    for _ in range(2):
        publish(exports[1], tmp_path)
        assert contents(tmp_path) == contents(exports[1]) | own


def test_an_edited_source_is_not_lost(exports, tmp_path):
    publish(exports[0], tmp_path)
    (tmp_path / "src/pool.c").write_text("edited")
    with pytest.raises(zimt.ZimtError, match=r"pool\.c is not an export's own unedited file"):
        publish(exports[0], tmp_path)


def test_a_file_in_the_place_of_the_folder(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(zimt.ZimtError, match="cannot export to"):
        scaling_by(1).export(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "mine"


def test_loading_while_others_export(exports, tmp_path):
    publish(exports[0], tmp_path)
    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(publish, exports[number % 2], tmp_path) for number in range(12)]
        seen = {factor_of(tmp_path) for _ in range(30)}
    assert [writer.result() for writer in writers] == [None] * 12
    assert seen <= {1, 2}
