"""Fused functions and an encoder on a GPU, against eager torch and torch.compile. It prints its rows as JSON."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from types import FunctionType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as layers

import zimt
from benchmarks import torch_namespace
from benchmarks.arrays import make_arrays
from benchmarks.fused import LARGE, MEDIUM, SMALL, arguments_of
from benchmarks.programs import encoder
from benchmarks.programs import fused as programs
from zimt.cli.display import duration
from zimt.cli.racing import as_arrays, difference

Line = tuple[str, str, str, bool | None]  # what was measured, the figure, the target, and whether that is met

DEVICE = "cuda"
_ROUNDS, _ROUND_SECONDS, _WARM_UP_CALLS = 5, 0.02, 5
_COPIED_BYTES = 1 << 29


def race(calls: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Seconds for a call, in a stream of them, so the slower of the host and the device sets it."""

    def timed(call: Callable[[], Any], count: int) -> float:
        torch.get_device_module(DEVICE).synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        torch.get_device_module(DEVICE).synchronize()
        return (time.perf_counter() - start) / count

    for call in calls.values():
        timed(call, _WARM_UP_CALLS)
    counts = {name: 1 + int(_ROUND_SECONDS / timed(call, _WARM_UP_CALLS)) for name, call in calls.items()}
    rounds = [{name: timed(call, counts[name]) for name, call in calls.items()} for _ in range(_ROUNDS)]
    return {name: median(times[name] for times in rounds) for name in calls}


def _checked_race(calls: Mapping[str, Callable[[], Any]], tolerance: float) -> dict[str, float]:
    def on_host(results: Any) -> list[Any]:
        return as_arrays([torch.from_dlpack(x).cpu() for x in (results if isinstance(results, tuple) else [results])])

    if not (error := difference(on_host(calls["zimt"]()), on_host(calls["eager"]()))) <= tolerance:
        raise AssertionError(f"zimt's results differ from torch's by {error:.1e}")
    return race(calls)


def _fused_case(function: Any, jitted: Any, arrays: list[Any]) -> tuple[dict[str, float], int]:
    tensors = [torch.from_numpy(array).to(DEVICE) for array in arrays]
    eager = FunctionType(function.__code__, function.__globals__ | {"np": torch_namespace})
    torch.compiler.reset()
    engines = {"zimt": jitted, "eager": eager, "compile": torch.compile(eager, dynamic=False, fullgraph=True)}
    results = eager(*tensors)
    moved = sum(x.nbytes for x in (*tensors, *(results if isinstance(results, tuple) else [results])))
    return _checked_race({name: partial(engine, *tensors) for name, engine in engines.items()}, 1e-4), moved


def _fused_lines(target: str, bandwidth: float) -> Iterator[Line]:
    jitted = {function: zimt.jit(function, target=target) for function in arguments_of(*SMALL)}
    for size in SMALL, MEDIUM, LARGE:
        gains = []
        for function, makers in arguments_of(*size).items():
            times, moved = _fused_case(function, jitted[function], make_arrays(*makers))
            case, share = f"{function.__name__} {size[0]}x{size[1]}", moved / times["zimt"] / bandwidth
            gains.append(times["compile"] / times["zimt"])
            figure = f"{duration(times['zimt'])}, {gains[-1]:.2f}x torch.compile"
            if size != LARGE:
                yield case, figure, "", None
                continue
            yield case, f"{figure}, {share:.0%} of copying", "1x, 85%", gains[-1] >= 1 and share >= 0.85
            if function is programs.rms_norm:
                yield case, f"{times['eager'] / times['zimt']:.2f}x eager", "4x", times["eager"] >= 4 * times["zimt"]
        if size != LARGE:
            mean = geometric_mean(gains)
            yield f"geometric mean at {size[0]}x{size[1]}", f"{mean:.2f}x torch.compile", "2x", mean >= 2


def _encode_in_torch(x: Any, weights: list[dict[str, Any]]) -> Any:
    """With torch's own fused layers, which are its quickest."""
    for w in weights:
        heads = layers.linear(x, w["qkv"].T, w["qkv_bias"]).unflatten(-1, (3, -1, encoder.HEAD_SIZE))
        mixed = layers.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4).unbind())
        x = x + layers.linear(mixed.transpose(1, 2).flatten(2), w["out"].T, w["out_bias"])
        x = layers.layer_norm(x, x.shape[-1:], w["gain1"], w["shift1"])
        hidden = layers.gelu(layers.linear(x, w["up"].T, w["up_bias"]), approximate="tanh")
        x = layers.layer_norm(
            x + layers.linear(hidden, w["down"].T, w["down_bias"]), x.shape[-1:], w["gain2"], w["shift2"]
        )
    return x


def _encoder_lines(target: str, count: int = 12) -> Iterator[Line]:
    weights = encoder.random_layers(count, width=768)
    with tempfile.TemporaryDirectory() as folder:  # as graph text, the captured weights are constants
        zimt.save_graph(lambda x: encoder.encode(x, weights), Path(folder, "encoder.zir"), ["f16[batch, seq, 768]"])
        model = zimt.compile(Path(folder, "encoder.zir"), target=target)
    x = torch.from_numpy(np.random.default_rng(0).standard_normal((1, 128, 768)).astype(np.float16)).to(DEVICE)
    tensors = [
        {name: torch.nn.Parameter(torch.from_numpy(w).to(DEVICE), False) for name, w in y.items()} for y in weights
    ]
    graphed = torch.compile(_encode_in_torch, dynamic=False, mode="reduce-overhead")

    def replayed() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return graphed(x, tensors)

    times = _checked_race(
        {"zimt": partial(model, x), "eager": partial(_encode_in_torch, x, tensors), "graphs": replayed}, 2e-2
    )
    for peer, name, goal in ("eager", "eager", 2), ("graphs", "torch.compile with CUDA graphs", 1):
        gain = times[peer] / times["zimt"]
        yield "BERT-base, float16, 1x128", f"{duration(times['zimt'])}, {gain:.2f}x {name}", f"{goal}x", gain >= goal


def lines(target: str = "cuda") -> Iterator[Line]:
    torch.set_grad_enabled(False)
    source, destination = (torch.zeros(_COPIED_BYTES, dtype=torch.uint8, device=DEVICE) for _ in range(2))
    bandwidth = 2 * _COPIED_BYTES / race({"copy": partial(destination.copy_, source)})["copy"]
    yield "copying, read and written", f"{bandwidth / 1e9:.0f} GB/s", "", None
    yield from _encoder_lines(target)
    yield from _fused_lines(target, bandwidth)


if __name__ == "__main__":
    for line in lines():
        print(json.dumps(line), flush=True)
