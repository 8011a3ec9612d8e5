"""A program: the steps that the entry function takes, in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from zimt.kernel.expr import Buffer
from zimt.kernel.fused import Kernel
from zimt.shapes import Constraint, Constraints, Dim, Symbol
from zimt_runtime.signature import Tie

# Along the axis of the ties: the room in their inputs, the room in their outputs, and how much moves between the two.
OLD_CAPACITY, NEW_CAPACITY, MOVED = (
    Symbol.of(f"cache {name}", 0, math.inf, 1) for name in ("old capacity", "new capacity", "moved")
)


@dataclass(eq=False)
class Launch:
    kernel: Kernel
    sources: tuple[str, ...]  # the user's ops
    arguments: dict[Buffer, Buffer] = field(default_factory=dict)  # for a shared kernel's stand-in buffers

    @property
    def buffers(self) -> list[Buffer]:
        return list(self.arguments.values()) or self.kernel.buffers


@dataclass(eq=False)
class Bind:
    """Gives the dim the value of an int64 scalar, or checks that it has it."""

    dim: Dim
    source: Buffer
    subject: str
    complaint: str

    @property
    def buffers(self) -> list[Buffer]:
        return [self.source]


@dataclass(eq=False)
class Resized:
    """A result whose sizes a body decides. Each buffer that is filled gets memory of its own, and hands it on."""

    given: list[Buffer]  # by each body
    result: Buffer
    initial: Buffer | None = None  # of a loop
    carried: Buffer | None = None  # as the loop's body reads it

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.given, self.result, *filter(None, [self.initial, self.carried])]


@dataclass(eq=False)
class Control:
    """A branch with two bodies, or a loop with one, on a scalar bool."""

    condition: Buffer
    bodies: list[list[Step]]
    requirements: list[list[Constraint]]  # of each body
    results: list[Buffer]  # but those that are resized
    resized: list[Resized]
    subject: str

    @property
    def buffers(self) -> list[Buffer]:
        inside = [buffer for body in self.bodies for step in body for buffer in step.buffers]
        return [self.condition, *self.results, *inside]


@dataclass(eq=False)
class Arena:
    """Memory for temporaries, until the end of the steps that it stands in. A slot's buffers take turns."""

    slots: list[list[Buffer]]

    @property
    def buffers(self) -> list[Buffer]:
        return []


Step: TypeAlias = Launch | Bind | Control | Arena


@dataclass
class Bucket:
    """A quicker program, for calls in which some axes of the inputs have given sizes."""

    sizes: dict[tuple[int, int], int]
    program: Program


@dataclass
class Program:
    constraints: Constraints
    inputs: list[Buffer]
    outputs: list[Buffer]
    steps: list[Step]
    layouts: dict[Buffer, tuple[tuple[int, ...], int]]  # of the inputs and outputs that are not row-major
    written: set[Buffer]  # the inputs that it changes
    ties: list[Tie]
    bucket: Bucket | None = None
    fills: list[Callable[[], None]] = field(default_factory=list)  # each packs a weight, and then releases its source

    @property
    def launches(self) -> list[Launch]:
        own = [step for step in all_steps(self.steps) if isinstance(step, Launch)]
        return own + (self.bucket.program.launches if self.bucket else [])

    @property
    def weight_bytes(self) -> int:
        return sum(b.data.nbytes for b in {b for step in self.steps for b in step.buffers} if b.data is not None)

    @property
    def kernels(self) -> dict[Kernel, list[Launch]]:
        """Each distinct kernel, with its launches."""
        kernels: dict[Kernel, list[Launch]] = {}
        for launch in self.launches:
            kernels.setdefault(launch.kernel, []).append(launch)
        return kernels


def byte_size(buffer: Buffer) -> Dim:
    return buffer.type.size * buffer.type.dtype.itemsize


def all_steps(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Control):
            for body in step.bodies:
                yield from all_steps(body)
