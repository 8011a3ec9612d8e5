"""Whole models: at the usual sizes, at sizes and of kinds that nothing was tuned for, and in bfloat16."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from benchmarks.suite import Row, Suite
from benchmarks.zoo import feed_for, path_of
from zimt.cli.engines import model_calls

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
_IN_BFLOAT16: list[Case] = [*_texts("minilm", (8, 128)), *_texts("bert", (1, 128)), ("resnet50", {"batch": 1})]

# Rounding is amplified in these: ONNX Runtime differs as much from itself without its optimiser, or from float64.
_TOLERANCES = {"minilm_int8": 0.3, "smollm": 2e-2, "piper": 2e-3}


def title_of(case: Case) -> str:
    name, sizes = case
    if "past" in sizes:
        return f"{name} 1 after {sizes['past']}"
    lengths = [sizes.get("batch", 1), *sizes.get("image", ()), *([sizes["tokens"]] if "tokens" in sizes else ())]
    return f"{name} {'x'.join(map(str, lengths))}"


def run(suite: Suite) -> None:
    for title, cases in {"Models": USUAL, "Models at odd sizes": _ODD, "Other models": _OTHERS}.items():
        suite.show(title, [_race(suite, case) for case in cases if suite.wants(title_of(case))])


def _race(suite: Suite, case: Case) -> Row:
    name, sizes = case
    calls = partial(model_calls, path_of(name), suite.threads, feed_for(name, **sizes))
    return suite.race(title_of(case), calls, tolerance=_TOLERANCES.get(name))
