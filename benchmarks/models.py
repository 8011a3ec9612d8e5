"""Whole models: at the usual sizes, at sizes and of kinds that nothing was tuned for, with states, and in bfloat16."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from benchmarks.limits import measure_limits
from benchmarks.suite import Row, Suite, percent, shown
from benchmarks.work import least_seconds
from benchmarks.zoo import feed_for, path_of
from zimt.cli.display import duration
from zimt.cli.engines import Feed, compiled, model_calls
from zimt.cli.racing import Call

ENGINES = ("onnxruntime", "openvino", "zimt")

Case = tuple[str, Mapping[str, Any]]


def _texts(name: str, *sizes: tuple[int, int]) -> list[Case]:
    return [(name, {"batch": batch, "tokens": tokens}) for batch, tokens in sizes]


def _decoders(prompt: int, past: int) -> list[Case]:
    return [(name, sizes) for name in ("gpt2", "smollm") for sizes in ({"tokens": prompt}, {"tokens": 1, "past": past})]


USUAL: list[Case] = [
    *_texts("minilm", (1, 16), (1, 128), (8, 128), (1, 512)),
    *_texts("bert", (1, 16), (1, 128), (1, 512)),
    *(("resnet50", {"batch": batch}) for batch in (1, 8)),
    ("vit", {"batch": 1}),
    ("whisper_enc", {"batch": 1}),
    *_decoders(128, 512),
    *_texts("minilm_int8", (1, 16), (8, 128)),
]
_ODD: list[Case] = [
    *_texts("minilm", (1, 11), (3, 37), (5, 77), (1, 411)),
    *_texts("bert", (1, 21), (3, 37), (1, 333)),
    ("resnet50", {"batch": 1, "image": (197, 261)}),
    ("resnet50", {"batch": 3, "image": (301, 173)}),
    ("vit", {"batch": 3}),
    ("whisper_enc", {"batch": 3}),
    *_decoders(77, 333),
    *_texts("minilm_int8", (1, 11), (5, 77)),
]
_OTHERS: list[Case] = [
    ("mobilenet_v2", {"batch": 1}),
    ("convnext", {"batch": 1}),
    *_texts("t5_enc", (1, 100)),
    *_texts("piper", (1, 65)),
]
_WITH_STATES = [case for case in USUAL + _ODD if "past" in case[1]]
_IN_BFLOAT16: list[Case] = [*_texts("minilm", (8, 128)), *_texts("bert", (1, 128)), ("resnet50", {"batch": 1})]

# Rounding is amplified in these: ONNX Runtime differs as much from itself without its optimiser, or from float64.
_TOLERANCES = {"minilm_int8": 0.3, "smollm": 2e-2, "piper": 2e-3}
_BFLOAT16_ERROR = 0.1


def title_of(case: Case) -> str:
    name, sizes = case
    if "past" in sizes:
        return f"{name} 1 after {sizes['past']}"
    lengths = [sizes.get("batch", 1), *sizes.get("image", ()), *([sizes["tokens"]] if "tokens" in sizes else ())]
    return f"{name} {'x'.join(map(str, lengths))}"


def run(suite: Suite) -> None:
    for heading, cases, race, suffix in (
        ("Models", USUAL, _race_against_the_limit, ""),
        ("Models at odd sizes", _ODD, _race, ""),
        ("Other models", _OTHERS, _race, ""),
        ("Decoding, where zimt keeps the cache in a state", _WITH_STATES, _race_state, " state"),
        ("In bfloat16, with the errors against ONNX Runtime's float32", _IN_BFLOAT16, _race_in_bfloat16, " bf16"),
    ):
        titled = {title_of(case) + suffix: case for case in cases}
        suite.show(heading, [race(suite, title, case) for title, case in titled.items() if suite.wants(title)])


def _arguments(suite: Suite, case: Case) -> tuple[str, int, Feed]:
    name, sizes = case
    return path_of(name), suite.threads, feed_for(name, **sizes)


def _race(suite: Suite, title: str, case: Case) -> Row:
    return suite.race(title, partial(model_calls, *_arguments(suite, case)), tolerance=_TOLERANCES.get(case[0]))


def _race_against_the_limit(suite: Suite, title: str, case: Case) -> Row:
    """The limits are measured again beside each case, since those of a shared machine drift."""
    row, (path, threads, feed) = _race(suite, title, case), _arguments(suite, case)
    suite.figures[title]["limit"] = {"least": (least := least_seconds(path, feed, measure_limits(threads)))}
    row.columns = {"limit": duration(least), "of it": percent(least / row.seconds("zimt"))}
    return row


def _race_in_bfloat16(suite: Suite, title: str, case: Case) -> Row:
    row = suite.race(title, partial(model_calls, *_arguments(suite, case), precision="bf16"), tolerance=_BFLOAT16_ERROR)
    errors = {engine: outcome.difference for engine, outcome in row.outcomes.items() if engine != "onnxruntime"}
    row.columns = {f"{engine}'s error": shown(error, "{:.1e}".format) for engine, error in errors.items()}
    return row


def _race_state(suite: Suite, title: str, case: Case) -> Row:
    return suite.race(title, partial(_logits_calls, *_arguments(suite, case)), tolerance=_TOLERANCES.get(case[0]))


def _logits_calls(path: str, threads: int, feed: Feed, engine: str) -> list[Call]:
    if engine != "zimt":
        return [lambda call=call: call()[0] for call in model_calls(path, threads, feed, engine)]
    state = compiled(path, threads, None).state()
    state.write({name: feed[name] for name in state.ties})
    past, rest = state.length, [feed[port.name] for port in state.inputs]

    def step() -> Any:
        state.truncate(past)
        return state(*rest)

    return [step]
