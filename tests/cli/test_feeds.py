import ml_dtypes
import numpy as np
import pytest

from zimt.cli.arguments import make_parser
from zimt.cli.feeds import make_feed
from zimt.errors import ZimtError
from zimt_runtime.arrays import write_arrays
from zimt_runtime.signature import Port


def port(name, dtype, *sizes):
    return Port(name, np.dtype(dtype), sizes, tuple(range(len(sizes))), len(sizes))


DECODER = [
    port("ids", "int64", "batch_size", "seq"),
    port("attention_mask", "int64", "batch_size", "past + seq"),
    port("cache", "float32", "batch_size", "past", "8"),
]


def feed_of(*arguments, ports=DECODER):
    return make_feed(ports, make_parser().parse_args(["run", "model.onnx", *arguments]))


def shapes_of(feed):
    return {name: array.shape for name, array in feed.items()}


@pytest.fixture(autouse=True)
def in_a_folder_of_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("ids.npy", np.full((2, 3), 7))
    np.save("cache.npy", np.zeros((2, 5, 8), np.float32))
    np.savez("mask.npz", attention_mask=np.ones((2, 8), np.int64))


def test_random_inputs_are_valid_for_a_text_model():
    feed = feed_of("--shape", "batch=4,seq=30", "--shape", "past=2")
    assert shapes_of(feed) == {"ids": (4, 30), "attention_mask": (4, 32), "cache": (4, 2, 8)}
    assert [array.dtype for array in feed.values()] == [np.int64, np.int64, np.float32]
    assert set(feed["ids"].flat) == {0, 1}
    assert feed["attention_mask"].all()


def test_the_seed_decides_the_values():
    first, again, other = (feed_of("--seed", seed)["cache"] for seed in "112")
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_dims_left_out_are_1_and_are_named(capsys):
    assert shapes_of(feed_of("--shape", "seq=0")) == {"ids": (1, 0), "attention_mask": (1, 1), "cache": (1, 1, 8)}
    assert "Taking 1 for batch_size, past" in capsys.readouterr().out


def test_dims_may_have_any_names_and_an_exact_one_wins():
    ports = [port("x", "float16", "n", "n2", "x.2", "rows, padded"), port("flag", "bool")]
    assert shapes_of(feed_of("--shape", "n=2,n2=3,x=4,rows=5", ports=ports)) == {"x": (2, 3, 4, 5), "flag": ()}


def test_files_go_by_name_and_then_by_position():
    feed = feed_of("ids.npy", "mask.npz", "cache.npy")
    assert shapes_of(feed) == {"ids": (2, 3), "attention_mask": (2, 8), "cache": (2, 5, 8)}
    assert shapes_of(feed_of("cache=cache.npy", "ids.npy")) == {"ids": (2, 3), "cache": (2, 5, 8)}


def test_random_inputs_take_their_sizes_from_files():
    feed = feed_of("ids.npy", "--shape", "past=4")
    assert shapes_of(feed) == {"ids": (2, 3), "attention_mask": (2, 7), "cache": (2, 4, 8)}
    assert (feed["ids"] == 7).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape tokens=3", "no dim 'tokens'. This model's dims are batch_size, seq, past"),
        ("--shape batch=2,batch_size=3", "gives batch_size two sizes"),
        ("--shape batch=4611686018427387904", "ids: cannot make an array"),
        ("ids.npy --shape seq=4", "ids: seq is 3 in its file, but 4 elsewhere"),
        ("absent.npy", "cannot read absent.npy: No such file"),
        ("ids=mask.npz", "names its own arrays"),
        ("ids=ids.npy ids=ids.npy", "'ids' is given twice"),
        ("ids.npy ids.npy ids.npy ids.npy", "more arrays than inputs"),
    ],
)
def test_faults_are_named(arguments, message):
    with pytest.raises(ZimtError, match=message):
        feed_of(*arguments.split())


def test_an_ambiguous_prefix_is_refused():
    with pytest.raises(ZimtError, match="'se' could be seq or segments"):
        feed_of("--shape", "se=2", ports=[port("x", "float32", "seq", "segments")])


def test_pickles_are_refused():
    objects = np.array([{}], object)
    np.save("objects.npy", objects)
    np.savez("objects.npz", ids=objects)
    for name in ("objects.npy", "objects.npz"):
        with pytest.raises(ZimtError, match=f"cannot read {name}.*Object arrays"):
            feed_of(name)


@pytest.mark.parametrize("name", ["ids.npy", "mask.npz"])
def test_truncated_files_are_refused(tmp_path, name):
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole), 13):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ZimtError, match=f"cannot read {name}"):
            feed_of(name)


def test_outputs_keep_any_name(tmp_path):
    outputs = {"file": np.arange(3), "a/b:0": np.float32([[1.5]]), "narrow": np.array([0.5], ml_dtypes.bfloat16)}
    write_arrays(tmp_path / "out.npz", outputs)
    with np.load("out.npz") as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {
            "file": [0, 1, 2],
            "a/b:0": [[1.5]],
            "narrow": [0.5],
        }


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(ZimtError, match=r"cannot write .*mask.npz: No space left"):
        write_arrays(tmp_path / "mask.npz", {"x": np.ones(3)})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
