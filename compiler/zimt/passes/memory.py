"""Places temporaries in arenas. Buffers whose lives do not overlap share a slot, as large as the largest."""

from collections import defaultdict

from zimt.kernel.expr import Buffer
from zimt.kernel.program import Arena, Bind, Control, Launch, Program, Step, byte_size
from zimt.shapes import evaluate, symbols_of

_TYPICAL_SIZE = 61  # stands for every symbol when sizes are compared


def plan_memory(program: Program) -> Program:
    _plan(program.steps, {*program.inputs, *program.outputs})
    if program.bucket:
        plan_memory(program.bucket.program)
    return program


def _typical_bytes(buffer: Buffer) -> int:
    size = byte_size(buffer)
    typical = evaluate(size, {leaf.name: _TYPICAL_SIZE * leaf.divisor for leaf in symbols_of(size)})
    assert isinstance(typical, int)
    return typical


def _plan(steps: list[Step], placed: set[Buffer]) -> None:
    """A new arena starts after each step that binds symbols, since the sizes that follow may depend on it."""
    last_use = {buffer: position for position, step in enumerate(steps) for buffer in step.buffers}
    placed.update(buffer for step in steps if isinstance(step, Control) for x in step.resized for buffer in x.buffers)
    planned: list[Step] = []
    arena: Arena | None = None
    free: list[list[Buffer]] = []
    freed_after: defaultdict[int, list[list[Buffer]]] = defaultdict(list)
    for position, step in enumerate(steps):
        born = step.results if isinstance(step, Control) else step.buffers if isinstance(step, Launch) else []
        for buffer in born:
            if buffer in placed or buffer.data is not None:
                continue
            if arena is None:
                planned.append(arena := Arena([]))
            slot = _take_slot(free, buffer)
            if len(slot) == 1:
                arena.slots.append(slot)
            placed.add(buffer)
            freed_after[last_use[buffer]].append(slot)
        planned.append(step)
        free += freed_after.pop(position, [])
        if isinstance(step, Control):
            for body in step.bodies:
                _plan(body, placed)
        if isinstance(step, Bind) or (isinstance(step, Control) and step.resized):
            arena, free, freed_after = None, [], defaultdict(list)
    steps[:] = planned


def _take_slot(free: list[list[Buffer]], buffer: Buffer) -> list[Buffer]:
    """The free slot that is nearest in size, and of those the one used last, which is still in cache."""
    wanted = _typical_bytes(buffer)
    nearest = min(reversed(range(len(free))), key=lambda at: abs(_typical_bytes(free[at][0]) - wanted), default=None)
    slot = [] if nearest is None else free.pop(nearest)
    slot.insert(len(slot) if slot and _typical_bytes(slot[0]) >= wanted else 0, buffer)
    return slot
