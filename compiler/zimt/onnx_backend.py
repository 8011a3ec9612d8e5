"""ONNX's backend interface: `prepare(model, "CPU").run(inputs)`. Other keywords go to `zimt.compile`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep, namedtupledict

import zimt
from zimt.errors import InputError, ZimtError
from zimt_runtime.errors import DeviceError
from zimt_runtime.model import Model
from zimt_runtime.nvidia import gpu_architecture

_TARGETS = {"CPU": "cpu", "CUDA": "cuda"}
_OPTIONS = ("shapes", "target", "cpu", "threads", "precision")  # ONNX's test runner also passes its tolerances


class PreparedModel(BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **ignored: Any) -> tuple[Any, ...]:
        """Takes a list, a dict by name, or one array. The outputs can be indexed by position or by name."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = _by_name([port.name for port in self.model.inputs], listed)
        results = self.model.run(inputs)
        names = [port.name for port in self.model.outputs]
        return namedtupledict("Outputs", names)(*(results[name] for name in names))


def supports_device(device: str) -> bool:
    if _target(device) == "cuda":
        try:
            gpu_architecture()
        except DeviceError:
            return False
    return _target(device) is not None


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
    target = _target(device)
    if target is None:
        raise ZimtError(f"the device is {device!r}, but must be {' or '.join(_TARGETS)}")
    chosen: dict[str, Any] = {"target": target} | {name: options[name] for name in _OPTIONS if name in options}
    return PreparedModel(zimt.compile(model, **chosen))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """There is an array for each input that the node does not leave out. The outputs' types are inferred."""
    helper = onnx.helper
    feed = _by_name([name for name in node.input if name], list(map(np.asarray, inputs)))
    given = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opsets = {node.domain: 1} | {"": opset_version or onnx.defs.onnx_opset_version()}
    model = helper.make_model(
        helper.make_graph([node], node.op_type, given, results),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
    )
    return run_model(model, feed, device, **options)


def _target(device: str) -> str | None:
    return _TARGETS.get(device.removesuffix(":0"))


def _by_name(names: Sequence[str], inputs: Sequence[Any]) -> dict[str, Any]:
    if len(inputs) != len(names):
        raise InputError(f"the inputs are {', '.join(names) or 'none'}, but the number given is {len(inputs)}")
    return dict(zip(names, inputs, strict=True))
