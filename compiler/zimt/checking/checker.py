"""Runs a program at many sizes against a reference. A failure is shrunk, and traced to its first value."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from zimt.analysis.sizes import Sizes
from zimt.analysis.subject import Subject, open_subject
from zimt.checking.comparing import Noise, Tolerance, difference, shape_fault
from zimt.checking.culprits import first_divergent, up_to
from zimt.checking.feeds import Feed, Feeds
from zimt.checking.randomness import unrepeatable
from zimt.checking.references import Interpreter, NumPy, OnnxRuntime, RefusedError, WrongShapeError
from zimt.driver.arrays import run_on_arrays
from zimt.driver.compiling import compile_model
from zimt.driver.model import CompiledModel
from zimt.driver.options import Options
from zimt.driver.pipeline import build, partition_for
from zimt.driver.sources import Shapes
from zimt.errors import ZimtError
from zimt.graph import Graph, Value, verify
from zimt.shapes.dtypes import Array
from zimt_runtime.errors import DeviceError
from zimt_runtime.model import Model

Run: TypeAlias = Callable[..., Sequence[Array]]


@dataclass(frozen=True)
class Failure:
    sizes: Sizes
    feed: Feed = field(repr=False)
    expected: list[Array] = field(repr=False)  # empty if the reference found the fault by itself
    value: str | None  # None if the compiled code raised
    fault: str

    def __str__(self) -> str:
        return f"{self.value} {self.fault}" if self.value else self.fault


class Refusal(NamedTuple):
    """The reference takes no inputs of these sizes, though the constraints allow them."""

    sizes: Sizes
    reason: str


class Checker:
    def __init__(
        self,
        source: Any,
        inputs: Sequence[str] | None,
        shapes: Shapes,
        options: Options,
        against: str | None,
        tolerance: Tolerance,
    ) -> None:
        if against not in (None, "onnxruntime"):
            raise ZimtError(f"against is {against!r}, but the only engine to check against is 'onnxruntime'")
        if isinstance(tolerance, int | float) and not tolerance >= 0:
            raise ZimtError(f"the tolerance is {tolerance}, but must be at least 0")
        if hasattr(source, "compilations") and hasattr(source, "__wrapped__"):  # from `zimt.jit`
            source = inspect.unwrap(source, stop=lambda function: not hasattr(function, "compilations"))
        self.source, self._inputs, self.shapes = source, inputs, shapes
        self.options, self.against, self.tolerance = options, against, tolerance
        if isinstance(source, Graph | Model) and (inputs is not None or shapes):
            raise ZimtError("a compiled model has its own inputs and shapes")
        if isinstance(source, CompiledModel):
            built, self.options = source.recipe()
            self.subject = Subject.of(built.standalone_graph())
        elif isinstance(source, Model):
            raise ZimtError("this model has no single graph to check; pass the file or function that it came from")
        else:
            is_graph = isinstance(source, Graph)
            self.subject = Subject.of(source) if is_graph else open_subject(source, inputs, shapes, weights=True)
        self.reference = OnnxRuntime(self.subject) if against else Interpreter(self.subject)
        if inputs is not None:
            self.reference = NumPy.of_function(self.subject, source, inputs)
        self._unrepeatable = unrepeatable(self.subject.graph, in_another_engine=against is not None)

    @cached_property
    def _compiled(self) -> Run:
        """Just what `zimt.compile` gives, so the disk cache is tested too."""
        if isinstance(self.source, Graph):
            return self._compile(self.source)
        model = self.source
        if not isinstance(model, Model):
            model = compile_model(self.subject.path or self.source, self._inputs, self.options, self.shapes)
        return lambda *arrays: [model(*arrays)] if len(self.subject.graph.outputs) == 1 else model(*arrays)

    def _compile(self, graph: Graph) -> Run:
        verify(graph)
        executable = build(partition_for(graph, self.options), self.options).load(self.options)
        return lambda *arrays: run_on_arrays(executable, arrays)

    def try_sizes(self, sizes: Sizes, feeds: Feeds, seed: int) -> Failure | Refusal | None:
        refusal = None
        for feed in feeds.attempts(sizes, seed):
            try:
                return self.try_feed(feed, sizes)
            except RefusedError as error:
                refusal = refusal or Refusal(sizes, str(error))
        return refusal

    def try_feed(self, feed: Feed, sizes: Sizes) -> Failure | None:
        try:
            expected = self.reference.run(feed, sizes)
        except WrongShapeError as wrong:
            return Failure(sizes, feed, [], wrong.value, wrong.fault)
        compiled, arguments = self._compiled, [array.copy() for array in feed.values()]
        try:
            actual = [*compiled(*arguments), *arguments]
        except DeviceError:
            raise
        except ZimtError as error:
            return Failure(
                sizes, feed, expected, None, f"the compiled code refuses what {self.reference.name} runs: {error}"
            )
        graph = self.subject.graph
        names = [*graph.output_names, *feed]
        for position, fault in self._faults(graph, graph.outputs + graph.inputs, feed, sizes, actual, expected):
            refined = self.reference.refined(expected, feed) if self.tolerance is None else None
            if refined is None or difference(actual[position], refined[position], None):
                return Failure(sizes, feed, expected, names[position], fault)
        return None

    def _faults(
        self,
        graph: Graph,
        values: Sequence[Value],
        feed: Feed,
        sizes: Sizes,
        actual: Sequence[Array],
        expected: Sequence[Array],
    ) -> Iterator[tuple[int, str]]:
        noise = Noise(graph, list(feed.values()), self.options.precision)
        for position, (value, ours, theirs) in enumerate(zip(values, actual, expected, strict=True)):
            if value in self._unrepeatable:
                fault = shape_fault(value.type, ours.shape, dict(sizes))
            else:
                fault = difference(ours, theirs, self.tolerance)
                if fault and self.tolerance is None and noise.explains(position, ours, theirs):
                    continue
            if fault:
                yield position, fault

    def shrunk(self, failure: Failure, feeds: Feeds, seed: int) -> Failure:
        failures = [failure]

        def fails(sizes: Sizes) -> bool:
            outcome = self.try_sizes(sizes, feeds, seed)
            if isinstance(outcome, Failure):
                failures.append(outcome)
            return isinstance(outcome, Failure)

        smallest = self.subject.space.shrunk(failure.sizes, fails)
        return next(found for found in reversed(failures) if found.sizes == smallest)

    def first_divergence(self, failure: Failure) -> Failure:
        """The failure as it shows in the earliest value."""
        subject, feed = self.subject, failure.feed
        if not failure.expected or failure.value in feed:
            return failure
        faults: dict[Value, str] = {}

        def diverges(value: Value) -> bool:
            graph = up_to(subject.graph, value)
            expected = self.reference.value(value, feed)
            try:
                actual = self._compile(graph)(*(array.copy() for array in feed.values()))
            except ZimtError as error:
                faults[value] = f"cannot be computed: {error}"
                return failure.value is None
            found = self._faults(graph, [value], feed, failure.sizes, actual, [expected])
            faults.update((value, fault) for _, fault in found)
            return value in faults

        wrong = subject.outputs[failure.value] if failure.value else next(filter(diverges, subject.graph.outputs), None)
        first = wrong and first_divergent(subject.graph, wrong, subject.names, diverges)
        if first is None or first not in faults:
            return failure
        return replace(failure, value=subject.names[first], fault=faults[first])
