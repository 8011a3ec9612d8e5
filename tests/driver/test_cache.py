"""The disk cache is quick to find, never stale, and never trusted blindly."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import zimt
from cli_helpers import TABLE, save_model
from zimt.cli import main
from zimt.driver import cache, pipeline

X = np.arange(100, dtype=np.float32)
FEED = {"ids": [[1]], "mask": [[1]], "scale": np.ones(4, np.float32)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ZIMT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    built, build = [], pipeline.build
    monkeypatch.setattr(pipeline, "build", lambda *arguments: built.append(1) or build(*arguments))
    return built


def doubled(**options):
    return zimt.jit(lambda x: x * 2, **options)(X)[3]


def test_a_function_is_compiled_once(builds):
    first, second = (zimt.jit(lambda x, i: np.exp(x)[i]) for _ in range(2))
    assert first(X, np.array([0])) == second(X, np.array([0])) == 1
    assert (len(builds), second.compilations, second.kernels) == (1, 1, first.kernels)
    with pytest.raises(zimt.ZimtError, match="index 100 is out of range"):
        second(X, np.array([100]))


def test_a_changed_helper_constant_or_option_is_seen(builds):
    def function(helper, constant):
        return zimt.jit(lambda x: helper(x) * constant + np.linspace(0, constant, 100, dtype=np.float32))

    for helper in np.square, lambda x: x + 1, lambda x: x - 1:
        for constant in 0.0, -0.0, 2:
            expected = helper(X) * constant + np.linspace(0, constant, 100, dtype=np.float32)
            np.testing.assert_allclose(function(helper, constant)(X), expected, rtol=1e-6)
    before = len(builds)
    assert [doubled(target="cpu"), doubled(target="c"), doubled(target="cpu", threads=1)] == [6, 6, 6]
    assert len(builds) == before + 2


def test_other_bounds_are_another_entry():
    for most in 100, 99:
        model = zimt.compile(lambda x: x + 1, inputs=["f32[n]"], shapes={"n": (0, most)})
    with pytest.raises(zimt.ZimtError, match="at most 99"):
        model(X)


@pytest.mark.parametrize("form", ["file", "external", "proto"])
def test_a_changed_weight_is_seen_though_sizes_and_times_stay(tmp_path, builds, form):
    path = tmp_path / "m.onnx"
    model = onnx.load(save_model(path))
    for shift in 0, 1, 0:
        table = np.tile(TABLE, (20, 1))
        table[1, 3] += shift
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(table, "table"))
        (tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=form == "external", location="m.data", size_threshold=0)
        for file in tmp_path.glob("m.*"):
            os.utime(file, (0, 0))
        for _ in range(2):
            assert zimt.compile(model if form == "proto" else path).run(FEED)["hidden"][0, 0, 3] == table[1, 3]
    assert len(builds) == 2 + (form == "external")


def test_a_cached_file_needs_neither_its_reader_nor_the_passes(tmp_path):
    script = "import sys, zimt; print(zimt.compile(sys.argv[1])([[1]], [[1]], [1, 1, 1, 1])[0].sum(), *sys.modules)"
    command = [sys.executable, "-c", script, save_model(tmp_path / "m.onnx")]
    cold, warm = (subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() for _ in range(2))
    assert cold[0] == warm[0] == "22.0"
    assert {"onnx", "zimt.passes"} <= set(cold) - set(warm)


def test_a_cached_file_still_compiles_its_variants(tmp_path):
    path = save_model(tmp_path / "m.onnx", "(float[n] a, float[m] b) => (float[k] c) { c = Add(a, b) }")
    for _ in range(2):
        model = zimt.compile(path)
        assert (model(X, X[1:2])[5], model.compilations) == (6, 2)


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:20], lambda x: x[:-1], lambda x: x + b"0", "flip"])
def test_a_damaged_entry_is_rebuilt(builds, damage):
    doubled()
    ((path, _),) = cache.entries()
    data = path.read_bytes()
    flips = [data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :] for at in (0, 17, 23, 60, len(data) // 2)]
    for number, damaged in enumerate(flips if damage == "flip" else [damage(data)]):
        path.write_bytes(damaged)
        assert (doubled(), doubled(), len(builds)) == (6, 6, number + 2)


def test_an_entry_under_another_name_is_not_used(builds):
    doubled()
    ((first, _),) = cache.entries()
    zimt.jit(lambda x: x * 3)(X)
    next(path for path, _ in cache.entries() if path != first).replace(first)
    assert (doubled(), len(builds)) == (6, 3)


def test_it_is_private_and_ignores_what_others_could_write(folder, builds):
    doubled()
    ((path, facts),) = cache.entries()
    assert (folder.stat().st_mode & 0o777, facts.st_mode & 0o777) == (0o700, 0o600)
    path.chmod(0o666)
    assert (doubled(), len(builds)) == (6, 2)


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch, builds):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ZIMT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert (doubled(), doubled(), len(builds)) == (6, 6, 2)


def test_the_least_used_entries_go_first(monkeypatch, builds):
    def scaled(factor):
        return zimt.compile(lambda x: x * factor, inputs=["f32[n]"], target="cpu")

    scaled(1.5)
    limit = 5 * (cache.entries()[0][1].st_size // 4096 + 1) * 4096
    monkeypatch.setenv("ZIMT_CACHE_SIZE", str(limit))
    for factor in range(2, 14):
        scaled(factor), scaled(1.5)
        assert sum(facts.st_size for _, facts in cache.entries()) <= limit
    assert len(builds) == 13


def test_no_cache_and_a_bad_limit(folder, monkeypatch):
    monkeypatch.setenv("ZIMT_CACHE_SIZE", "0")
    assert (doubled(), folder.exists()) == (6, False)
    monkeypatch.setenv("ZIMT_CACHE_SIZE", "lots")
    with pytest.raises(zimt.ZimtError, match="ZIMT_CACHE_SIZE is 'lots'"):
        doubled()


def test_processes_share_it_while_it_is_cleared():
    script = """if True:
        import numpy as np, zimt, zimt.driver.cache
        for round in range(40):
            assert zimt.jit(lambda x: x + round % 4)(np.zeros(3))[0] == round % 4
            if round % 9 == 8:
                zimt.driver.cache.trim(0)"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait(120) for process in processes] == [0, 0, 0]


def test_the_command_shows_it_and_clears_only_its_own_files(folder, capsys):
    assert main(["cache", "clear"]) == 0
    doubled()
    (folder / "notes.zimt").write_text("mine")
    assert [main(["cache"]), main(["cache", "clear"]), main(["cache"])] == [0, 0, 0]
    _, before, cleared, after = capsys.readouterr().out.splitlines()
    assert before.startswith(f"{folder}: 1 entry") and "removed 1 entry" in cleared and "0 entries" in after
    assert (folder / "notes.zimt").read_text() == "mine"
