"""What compiled code is compared with. Each reference also holds the real shapes against the inferred ones."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from zimt.analysis.sizes import Sizes
from zimt.analysis.subject import Subject
from zimt.checking.comparing import shape_fault
from zimt.checking.feeds import Feed
from zimt.errors import InputError, ZimtError
from zimt.graph import Node, Value, interpret
from zimt.graph.interpreter import size_now
from zimt.ops.control import BindDim
from zimt.ops.reductions import Reduce
from zimt.ops.windows import Windows
from zimt.shapes import Dim, dtypes, evaluate, prove, symbols_of
from zimt.shapes.dtypes import Array
from zimt.shapes.parsing import parse_type

_RECURRENT = ("RNN", "GRU", "LSTM")


class RefusedError(Exception):
    """The reference does not take these inputs."""


class WrongShapeError(Exception):
    def __init__(self, value: str, fault: str) -> None:
        self.value, self.fault = value, fault


class Interpreter:
    """It runs the graph as it was imported, so it tests all that comes after the front end."""

    name = "the NumPy interpreter"

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def run(self, feed: Feed, sizes: Sizes) -> list[Array]:
        """The outputs, and then the inputs as the program leaves them."""
        arguments = [array.copy() for array in feed.values()]
        try:
            return [*interpret(self.subject.graph, arguments, self._check_shapes), *arguments]
        except (InputError, ValueError, IndexError, MemoryError) as error:
            raise RefusedError(error) from None

    def refined(self, expected: list[Array], feed: Feed) -> list[Array] | None:
        """The same results with less rounding, where the reference's own may be what is off."""
        return None

    def value(self, value: Value, feed: Feed) -> Array:
        graph = replace(self.subject.graph, outputs=[value], output_names=["value"])
        return interpret(graph, [array.copy() for array in feed.values()])[0]

    def _check_shapes(self, node: Node, results: Sequence[Array]) -> Sequence[Array]:
        if isinstance(node.op, BindDim):
            self._require_facts(node.op.dim)
        for value, result in zip(node.outputs, results, strict=True):
            if tuple(map(size_now, value.shape)) != result.shape:
                sizes = [size_now(size) for size in value.shape]
                fault = f"has the shape {list(result.shape)}, but {value.type} was inferred, which is {sizes} here"
                raise WrongShapeError(self.subject.names.get(value, f"a part of {node.origin}"), fault)
        return results

    def _require_facts(self, bound: Dim) -> None:
        """The entry function checks a size that comes from data, but the interpreter takes any."""
        known = self.subject.graph.constraints
        leaves = symbols_of(known.resolve(bound))
        if any(not leaf.low <= number <= leaf.high for leaf in leaves if isinstance(number := size_now(leaf.dim), int)):
            raise InputError(f"{bound} is {size_now(bound)}, which is out of its bounds")
        for fact in known.residual():
            if prove(size_now(fact.left), fact.relation, size_now(fact.right)) is False:
                raise InputError(f"{fact.origin}: {fact.reason}")

    def _require_shapes(self, shapes: Iterable[tuple[str, Sequence[int]]], sizes: Sizes) -> None:
        bound = dict(sizes)
        for name, shape in shapes:
            if fault := shape_fault(self.subject.values[name].type, shape, bound):
                raise WrongShapeError(name, fault)


class NumPy(Interpreter):
    """The function itself. It shows only its results, so the values on the way are the interpreter's."""

    name = "NumPy"

    def __init__(self, subject: Subject, results_of: Callable[..., list[Array]]) -> None:
        super().__init__(subject)
        self.results_of = results_of

    @classmethod
    def of_function(cls, subject: Subject, function: Callable[..., Any], inputs: Sequence[str]) -> Self:
        from zimt.frontends.numpy import trace_types
        from zimt.frontends.numpy.trees import flatten

        def leaves(tree: Any) -> list[Any]:
            return flatten(tree, lambda x: isinstance(x, _Slot | np.ndarray | np.generic | int | float))[0]

        # A number that tracing knows is not an output, so the traced result says which leaves are.
        known = subject.graph.constraints.copy()
        traced = trace_types(function, [parse_type(text, known.declare) for text in inputs], known)
        slots: Any = tuple(_Slot() for _ in traced.graph.outputs)
        is_output = [isinstance(leaf, _Slot) for leaf in leaves(traced.build_result(slots))]

        def results_of(*arguments: Array) -> list[Array]:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                found = zip(leaves(function(*arguments)), is_output, strict=True)
            return [*(np.array(leaf) for leaf, wanted in found if wanted), *arguments]

        return cls(subject, results_of)

    def run(self, feed: Feed, sizes: Sizes) -> list[Array]:
        try:
            results = self.results_of(*(array.copy() for array in feed.values()))
        except Exception as error:
            raise RefusedError(f"{type(error).__name__}: {error}") from None
        with suppress(RefusedError):
            super().run(feed, sizes)
        self._require_shapes(zip(self.subject.outputs, (x.shape for x in results), strict=False), sizes)
        return results

    def refined(self, expected: list[Array], feed: Feed) -> list[Array] | None:
        """Along an outer axis NumPy adds one row at a time, even in float16."""
        with suppress(Exception), np.errstate(all="ignore"):  # the function need not take float64
            wide = self.results_of(
                *(x.astype(dtypes.f64 if x.dtype in dtypes.FLOATS else x.dtype) for x in feed.values())
            )
            return [array.astype(narrow.dtype) for array, narrow in zip(wide, expected, strict=True)]
        return None


class _Slot:
    """Stands for an output while a traced result is put together, which may unwrap it as a scalar."""

    def item(self, *index: object) -> Self:
        return self

    __getitem__ = item


class OnnxRuntime(Interpreter):
    """It reads the file for itself, with no optimisations, so it tests the importer too."""

    name = "ONNX Runtime"

    def __init__(self, subject: Subject) -> None:
        if subject.proto is None:
            raise ZimtError("only an ONNX model can be checked against ONNX Runtime")
        if find_spec("onnxruntime") is None:
            raise ZimtError("cannot check against ONNX Runtime before it is installed: pip install onnxruntime")
        super().__init__(subject)
        self._proto = subject.proto
        self._computed = [name for node in subject.proto.graph.node for name in node.output if name in subject.values]
        unused = "_" * max(map(len, subject.values))
        self._shape_names = {name: f"{unused}{number}" for number, name in enumerate(self._computed)}
        self._with_shapes = self._session([], self._shape_names)

    def run(self, feed: Feed, sizes: Sizes) -> list[Array]:
        outputs = self.subject.graph.output_names
        for node in self.subject.graph.nodes:
            if gap := _gap_in_the_spec(node, sizes):
                raise RefusedError(f"{node.origin} {gap}, on which engines differ")
        for layer in self._proto.graph.node:
            if layer.op_type in _RECURRENT and evaluate(self.subject.values[layer.input[0]].type.size, sizes) == 0:
                raise RefusedError(f"ONNX Runtime may abort on a {layer.op_type} whose input is empty")
        try:
            results = self._with_shapes.run([*outputs, *self._shape_names.values()], feed)
        except Exception as error:  # its errors have no base of their own
            raise RefusedError(str(error).strip()) from None
        self._require_shapes(zip(self._computed, (x.tolist() for x in results[len(outputs) :]), strict=True), sizes)
        return [*results[: len(outputs)], *feed.values()]

    def value(self, value: Value, feed: Feed) -> Array:
        return np.asarray(self._with_values.run([self.subject.names[value]], feed)[0])

    @cached_property
    def _with_values(self) -> Any:
        return self._session(self._computed, {})

    def _session(self, values: Sequence[str], shapes: dict[str, str]) -> Any:
        import onnx
        import onnxruntime

        options, path = onnxruntime.SessionOptions(), self.subject.path
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.enable_cpu_mem_arena = False
        if path:
            model = onnx.load(path, "protobuf", load_external_data=False)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        else:
            model = copy.deepcopy(self._proto)
        graph = model.graph
        # It would trust the declared shapes, which may be wrong.
        del graph.value_info[:], graph.output[:]
        graph.node.extend(onnx.helper.make_node("Shape", [name], [shape]) for name, shape in shapes.items())
        for name in dict.fromkeys([*self.subject.outputs, *values, *shapes.values()]):
            graph.output.add(name=name)
        try:
            return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:
            raise ZimtError(f"ONNX Runtime cannot load the model: {error}") from None


def _gap_in_the_spec(node: Node, sizes: Sizes) -> str | None:
    """ONNX Runtime gives 0 for a mean of nothing, and one window where ONNX's formula gives none."""

    def is_zero(dim: Dim) -> bool:
        return evaluate(node.inputs[0].graph.constraints.resolve(dim), sizes) == 0

    is_mean = isinstance(node.op, Reduce) and node.origin.op in ("ReduceMean", "GlobalAveragePool")
    if is_mean and is_zero(node.inputs[0].type.size) and not is_zero(node.output.type.size):
        return "takes the mean of nothing"
    if isinstance(node.op, Windows) and node.origin.op.endswith("Pool") and any(map(is_zero, node.op.counts)):
        return "has a window that is larger than its input"
    return None
