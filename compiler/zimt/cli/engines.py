"""The engines that run ONNX models, each with its best settings for latency."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

import zimt
from zimt.cli.racing import Call
from zimt.driver.files import model_path
from zimt.errors import ZimtError
from zimt_runtime.model import Model
from zimt_runtime.signature import Array

Feed: TypeAlias = Mapping[str, Array]
Run: TypeAlias = Callable[[Feed], Any]  # gives the outputs, in order


def require_installed(engines: Iterable[str]) -> None:
    if missing := [engine for engine in engines if find_spec(engine) is None]:
        raise ZimtError(f"cannot race {' or '.join(missing)} before it is installed: pip install {' '.join(missing)}")


def local_path(model: str) -> str:
    return str(model_path(model))


def model_calls(path: str, threads: int, feed: Feed, engine: str, precision: str | None = None) -> list[Call]:
    """zimt has one compilation for all sizes. A peer also gets to specialise on these, and races with the faster."""
    feed = {name: np.copy(array) for name, array in feed.items()}  # out of the message, into NumPy's own memory
    runs = [LOADERS[engine](path, threads, precision)]
    if engine in _PEERS:
        runs.append(_PEERS[engine](path, threads, precision, feed))
    return [partial(run, feed) for run in runs]


@cache
def compiled(path: str, threads: int, precision: str | None) -> Model:
    return zimt.compile(path, threads=threads, precision=precision)


def _load_zimt(path: str, threads: int, precision: str | None = None) -> Run:
    model = compiled(path, threads, precision)
    return lambda feed: list(model.run(feed).values())


def onnxruntime_session(model: str | bytes, threads: int, sizes: Mapping[str, int]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 4  # errors are raised as well as logged
    for name, size in sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _load_onnxruntime(path: str, threads: int, precision: str | None = None, fixed: Feed | None = None) -> Run:
    """It has no setting for the precision."""
    session = onnxruntime_session(path, threads, {})
    if fixed is not None:
        axes = [axis for port in session.get_inputs() for axis in zip(port.shape, fixed[port.name].shape, strict=False)]
        session = onnxruntime_session(path, threads, {dim: size for dim, size in axes if isinstance(dim, str)})
    return partial(session.run, [port.name for port in session.get_outputs()])


def _load_openvino(path: str, threads: int, precision: str | None = None, fixed: Feed | None = None) -> Run:
    # Importing OpenVINO sends a usage event, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    if fixed is not None:
        model.reshape({name: openvino.PartialShape(list(array.shape)) for name, array in fixed.items()})
    hint = precision or "f32"
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": hint, "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True).to_tuple()


_PEERS = {"onnxruntime": _load_onnxruntime, "openvino": _load_openvino}
LOADERS: dict[str, Callable[..., Run]] = {"zimt": _load_zimt, **_PEERS}
