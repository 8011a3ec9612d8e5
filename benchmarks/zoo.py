"""The suites' ONNX models and their inputs. Published files are downloaded, and the others exported from torch once."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zimt.cli.engines import Feed, local_path
from zimt.cli.workers import start_workers

FOLDER = Path(os.environ.get("ZIMT_BENCH_MODELS", "build/models"))

_PUBLISHED = {
    "minilm": "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
    "minilm_int8": "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx",
    "piper": "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
}
_CHECKPOINTS = {
    "bert": ("AutoModel", "google-bert/bert-base-uncased"),
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50"),
    "vit": ("AutoModelForImageClassification", "google/vit-base-patch16-224"),
    "whisper_enc": ("AutoModel", "openai/whisper-tiny"),
    "gpt2": ("AutoModelForCausalLM", "distilbert/distilgpt2"),
    "smollm": ("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"),
}
# These have transformers' default configuration, and random weights.
_ARCHITECTURES = {
    "mobilenet_v2": "MobileNetV2ForImageClassification",
    "convnext": "ConvNextForImageClassification",
    "t5_enc": "T5EncoderModel",
}
_START, _SEPARATOR, _WORDS = 101, 102, (1996, 29000)  # in BERT's vocabulary


class _Cache(NamedTuple):
    layers: int
    heads: int

    def names(self, prefix: str) -> list[str]:
        return [f"{prefix}.{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]


_CACHES = {"gpt2": _Cache(6, 12), "smollm": _Cache(30, 3)}


def feed_for(name: str, batch: int = 1, tokens: int = 32, past: int = 0, image: tuple[int, int] = (224, 224)) -> Feed:
    generator = np.random.default_rng(0)
    if name in _CACHES:
        cache_shape = batch, _CACHES[name].heads, past, 64
        return {
            "input_ids": generator.integers(*_WORDS, (batch, tokens)),
            "attention_mask": np.ones((batch, past + tokens), np.int64),
            "position_ids": np.tile(np.arange(past, past + tokens), (batch, 1)),
        } | {x: generator.standard_normal(cache_shape, np.float32) / 2 for x in _CACHES[name].names("past_key_values")}
    if name == "whisper_enc":
        return {"input_features": generator.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)}
    if name == "piper":
        phonemes = generator.integers(14, 60, (batch, tokens)) * (np.arange(tokens) % 2 == 0)
        return {"input": phonemes, "input_lengths": np.full(batch, tokens), "scales": np.float32([0, 1, 0])}
    if name in ("minilm", "minilm_int8", "bert", "t5_enc"):
        return dict(list(_sentences(generator, batch, tokens).items())[: 2 if name == "t5_enc" else 3])
    return {"pixel_values": generator.uniform(-2, 2, (batch, 3, *image)).astype(np.float32)}


def _sentences(generator: np.random.Generator, batch: int, tokens: int) -> Feed:
    """The first is full; the others are padded from a random length on."""
    lengths = generator.integers((tokens + 1) // 2, tokens, (batch, 1), endpoint=True)
    lengths[0] = tokens
    positions = np.arange(tokens)
    words = generator.integers(*_WORDS, (batch, tokens))
    mask = positions < lengths
    ids = np.select([positions == 0, positions == lengths - 1, mask], [_START, _SEPARATOR, words])
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


@cache
def path_of(name: str) -> str:
    if name in _PUBLISHED:
        return local_path(_PUBLISHED[name])
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with start_workers(["torch"], threads=1) as workers:
            workers["torch"].call(_export, name, path)
    return str(path)


def _export(name: str, path: Path) -> None:
    import torch

    feed = feed_for(name, batch=2, tokens=7, past=5)  # torch would take sizes of 0 and 1 as fixed
    module = torch.nn.Module()
    module.model = _torch_model(name)
    module.forward = lambda *tensors: _flat_results(module.model, dict(zip(feed, tensors, strict=True)))
    torch.onnx.export(
        module.eval(),
        tuple(map(torch.from_numpy, feed.values())),
        path,
        input_names=list(feed),
        output_names=["logits", *_CACHES[name].names("present")] if name in _CACHES else None,
        dynamic_shapes=(tuple(_varying_axes(name, key) for key in feed),),
        verbose=False,
    )


def _torch_model(name: str) -> Any:
    import torch
    import transformers

    if name in _CHECKPOINTS:
        kind, repository = _CHECKPOINTS[name]
        model = getattr(transformers, kind).from_pretrained(repository, dtype=torch.float32)
        return model.encoder if name == "whisper_enc" else model
    torch.manual_seed(0)
    architecture = getattr(transformers, _ARCHITECTURES[name])
    model = architecture(architecture.config_class(attn_implementation="eager"))  # torch cannot export T5's other one
    for layer in model.modules():  # the default of 0.02 would shrink a deep network's values to subnormals
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return model


def _flat_results(model: Any, tensors: dict[str, Any]) -> tuple[Any, ...]:
    import transformers

    past = [tensors.pop(key) for key in list(tensors) if key.startswith("past_key_values")]
    if not past:
        return tuple(x for x in model(**tensors).values() if hasattr(x, "shape"))
    kept = transformers.DynamicCache()
    for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
        kept.update(*pair, layer)
    logits = model(**tensors, past_key_values=kept, use_cache=True).logits
    return logits, *(x for layer in kept.layers for x in (layer.keys, layer.values))


def _varying_axes(name: str, key: str) -> dict[int, str]:
    if key == "pixel_values":
        return {0: "batch"} if name == "vit" else {0: "batch", 2: "height", 3: "width"}
    if key.startswith("past"):
        return {0: "batch", 2: "past"}
    is_total = name in _CACHES and key == "attention_mask"
    return {0: "batch"} if name == "whisper_enc" else {0: "batch", 1: "total" if is_total else "seq"}
