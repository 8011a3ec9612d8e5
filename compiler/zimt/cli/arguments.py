"""The command line's grammar."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Collection
from pathlib import Path

PEERS = ("onnxruntime", "openvino")
_TARGETS = ("cpu", "c", "cuda")
_MODEL_HELP = "an .onnx or .zir file, or hf://OWNER/REPO/FILE"


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="zimt", description="A tensor graph compiler.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    add_threads(command("demo", "Compile a NumPy transformer block, and race it against NumPy."))

    run = command("run", "Run a model or an export once, and show its outputs.")
    _add_model(run)
    _add_target(run)
    run.add_argument("-o", "--output", type=_npz_path, metavar="FILE.npz", help="save the outputs")

    _add_export(command("compile", "Export a model as libraries with a C header, or as source."))

    _add_shapes(command("shapes", "Show a model's shapes in terms of its inputs' dims, and what it needs of them."))
    _add_check(command("check", "Test a model at many sizes, and shrink any failure to the smallest."))

    cache = command("cache", "Show the cache of compiled code, or clear it.")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")

    bench = command("bench", "Time a model, alone or against other engines.")
    _add_model(bench)
    _add_precision(bench, "bf16", "f16")
    add_rounds(bench)
    bench.add_argument("--against", type=names_among(PEERS), default=(), metavar="PEER,...", help=", ".join(PEERS))
    bench.add_argument(
        "--tolerance",
        type=float,
        help="how far the engines' results may differ, as a relative norm (default: 1e-4, or 5e-2 with --precision)",
    )
    return parser


def _add_export(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    _add_target(parser)
    parser.add_argument("--arch", metavar="sm_NN,...", help="for cuda (default: this machine's GPU, or else sm_90)")
    cpus = "native, any of x86-64-v2, x86-64-v3, x86-64-v4, or any of aarch64, aarch64-dotprod"
    parser.add_argument("--cpu", default="native", metavar="NAME,...", help=cpus)
    _add_bounds(parser)
    parser.add_argument("--name", default="model", metavar="PREFIX", help="of the C functions (default: %(default)s)")


def _add_shapes(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("--all", action="store_true", help="list every value, not only the inputs and outputs")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.onnx", help="write a copy that declares the shapes")


def _add_check(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("--against", choices=["onnxruntime"], help="the reference (default: zimt's NumPy interpreter)")
    _add_target(parser)
    _add_bounds(parser)
    parser.add_argument("--cases", type=_at_least(1), default=24, metavar="N", help="sizes to try (default: 24)")
    parser.add_argument("--seed", type=_at_least(0), default=0, help="of the sizes and inputs (default: %(default)s)")
    parser.add_argument("--tolerance", type=float, metavar="X", help="each element may be off by X * (1 + |reference|)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="where a reproducer's folder goes (default: .)"
    )
    add_threads(parser)


def _add_bounds(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_by_dim(_size_or_bounds),
        action="extend",
        default=[],
        metavar="DIM=SIZE|LEAST:MOST,...",
        help="fix or bound dims; the start of a dim's name is enough",
    )


def _add_target(parser: ArgumentParser) -> None:
    parser.add_argument("--target", choices=_TARGETS, default="cpu", help="the back end (default: %(default)s)")
    _add_precision(parser, "bf16", "f16", "tf32")


def _add_precision(parser: ArgumentParser, *choices: str) -> None:
    parser.add_argument("--precision", choices=choices, help="let float32 products round their operands to this")


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("inputs", nargs="*", default=[], metavar="INPUT", help="FILE.npz, FILE.npy or NAME=FILE.npy")
    parser.add_argument(
        "--shape",
        type=_by_dim(_at_least(0)),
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


def _by_dim(read: Callable[[str], object]) -> Callable[[str], list[tuple[str, object]]]:
    def sizes(text: str) -> list[tuple[str, object]]:
        pairs = [item.rpartition("=") for item in text.split(",")]
        if not all(name.strip() for name, _, _ in pairs):
            raise ArgumentTypeError(f"{text!r} is not of the form batch=8,seq=128")
        return [(name.strip(), read(size)) for name, _, size in pairs]

    return sizes


def _size_or_bounds(text: str) -> int | tuple[int, int]:
    least, colon, most = text.partition(":")
    return (_at_least(0)(least), _at_least(0)(most)) if colon else _at_least(0)(text)


def _npz_path(text: str) -> Path:
    if not text.endswith(".npz"):
        raise ArgumentTypeError(f"{text!r} does not end in .npz")
    return Path(text)
