"""The command line's grammar."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Collection
from pathlib import Path

PEERS = ("onnxruntime", "openvino")


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="zimt", description="A tensor graph compiler.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    add_threads(command("demo", "Compile a NumPy transformer block, and race it against NumPy."))

    run = command("run", "Compile a model, run it once and show its outputs.")
    _add_model(run)
    run.add_argument("-o", "--output", type=_npz_path, metavar="FILE.npz", help="save the outputs")

    bench = command("bench", "Time a model, alone or against other engines.")
    _add_model(bench)
    add_rounds(bench)
    bench.add_argument("--against", type=names_among(PEERS), default=(), metavar="PEER,...", help=", ".join(PEERS))
    bench.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="how far the engines' results may differ, as a relative norm (default: %(default)s)",
    )
    return parser


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file, or hf://OWNER/REPO/FILE")
    parser.add_argument("inputs", nargs="*", default=[], metavar="INPUT", help="FILE.npz, FILE.npy or NAME=FILE.npy")
    parser.add_argument(
        "--shape",
        type=_sizes,
        action="extend",
        metavar="DIM=SIZE,...",
        help="sizes for random inputs; the start of a dim's name is enough",
    )
    parser.add_argument("--seed", type=_at_least(0), default=0, help="of the random inputs (default: %(default)s)")
    add_threads(parser)


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=_at_least(1), metavar="N", help="default: one for each usable CPU")


def add_rounds(parser: ArgumentParser) -> None:
    parser.add_argument("--rounds", type=_at_least(1), default=5, metavar="N", help="for each engine (default: 5)")


def names_among(known: Collection[str]) -> Callable[[str], tuple[str, ...]]:
    def names(text: str) -> tuple[str, ...]:
        listed = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
        for name in listed:
            if name not in known:
                raise ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return listed

    return names


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) < 2**63:
            raise ArgumentTypeError(f"{text!r} is not a 64-bit whole number of at least {least}")
        return int(text)

    return whole_number


def _sizes(text: str) -> list[tuple[str, int]]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise ArgumentTypeError(f"{text!r} is not of the form batch=8,seq=128")
    return [(name.strip(), _at_least(0)(size)) for name, _, size in pairs]


def _npz_path(text: str) -> Path:
    if not text.endswith(".npz"):
        raise ArgumentTypeError(f"{text!r} does not end in .npz")
    return Path(text)
