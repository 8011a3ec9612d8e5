"""Random programs over random symbolic shapes: fused code, unfused code and NumPy must agree."""

import os
import random

import numpy as np
import pytest

import zimt
from compile_helpers import MACHINES, assert_near, compile_graph
from zimt.frontends.numpy import trace_call
from zimt.passes import fuse, grouping

SEEDS = range(int(os.environ.get("ZIMT_TEST_PROGRAMS", 150)))
SIZES = [0, 1, 1, 2, 3, 5, 16, 17, 33, 70]
UNARY = ["np.tanh({})", "np.abs({})", "-{}", "{} * 0.5 + 1", "np.exp(-np.abs({}))", "np.maximum({}, 0.25)"]
BINARY = ["{} + {}", "{} - {}", "np.tanh({} * {})", "np.minimum({}, {})", "{} / (1 + np.abs({}))"]


class Program:
    """Python source, built line by line. A shape is a tuple of sizes as source text."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.shapes, self.inputs, self.lines = {}, {}, []
        self.new_input(self.rng.choices("abc", k=self.rng.randint(1, 3)))
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_binary, self.step_binary, self.step_reduce, self.step_normalize]
        while len(self.lines) < 3 + seed % 10:
            name = self.rng.choice(list(self.shapes)[-3:])
            shape = self.shapes[name]
            made = self.rng.choice(steps)(name, shape, self.rng.randrange(len(shape))) if shape else None
            text, shape = made or (f"{name} + {self.new_input('a')}", "a")
            self.shapes[f"v{len(self.lines)}"] = tuple(shape)
            self.lines.append(f"v{len(self.lines)} = {text}")
        results = [f"v{len(self.lines) - 1}", *self.rng.sample(list(self.shapes), self.rng.randint(0, 2))]
        body = ["a, b, c = sizes.shape", *self.lines, f"return [{', '.join(results)}]"]
        self.source = f"def program(sizes, {', '.join(self.inputs)}):\n    " + "\n    ".join(body)

    def new_input(self, shape):
        name = f"x{len(self.inputs)}"
        self.shapes[name] = tuple(shape)
        self.inputs[name] = tuple(shape), self.rng.choice(["dense"] * 4 + ["transposed", "strided"])
        return name

    def like(self, shape):
        matches = [name for name, other in self.shapes.items() if other == tuple(shape)]
        return self.rng.choice(matches) if matches and self.rng.random() < 0.7 else self.new_input(shape)

    def arguments(self, sizes, seed):
        rng = np.random.default_rng(seed)
        arrays = [np.zeros([sizes[name] for name in "abc"], np.uint8)]
        for shape, layout in self.inputs.values():
            concrete = [eval(size, {}, sizes) for size in shape]
            array = rng.standard_normal([2 * n for n in concrete] if layout == "strided" else concrete, np.float32)
            strided = array[(*[slice(None, None, -2)] * len(shape), ...)]
            arrays.append({"dense": array, "transposed": array.copy("F"), "strided": strided}[layout])
        return arrays

    def step_unary(self, x, shape, axis):
        return self.rng.choice(UNARY).format(x), shape

    def step_binary(self, x, shape, axis):
        other = self.rng.choice([shape, shape, shape[axis:], [self.rng.choice([n, "1"]) for n in shape]])
        return self.rng.choice(BINARY).format(*self.rng.sample([x, self.like(other)], 2)), shape

    def step_reduce(self, x, shape, axis):
        axes, keep = tuple({axis, self.rng.randrange(len(shape))}), self.rng.random() < 0.5
        call = self.rng.choice(["sum({}, {}, keepdims={}) * 0.25", "max({}, {}, keepdims={}, initial=-9)"])
        kept = ["1" if at in axes else n for at, n in enumerate(shape) if keep or at not in axes]
        return "np." + call.format(x, axes, keep), kept

    def step_normalize(self, x, shape, axis):
        centred = f"({x} - np.max({x}, {axis}, keepdims=True, initial=-9))"
        return f"np.exp{centred} / np.exp{centred}.sum({axis}, keepdims=True)", shape

    def step_transpose(self, x, shape, axis):
        order = self.rng.sample(range(len(shape)), len(shape))
        return f"{x}.transpose({order})", [shape[at] for at in order]

    def step_reshape(self, x, shape, axis):
        sizes = self.rng.sample(shape, len(shape)) if self.rng.random() < 0.3 else list(shape)
        sizes[axis : axis + 2] = ["*".join(f"({n})" for n in sizes[axis : axis + 2])]
        sizes = self.rng.choice([sizes, shape[::-1]])
        return f"{x}.reshape({', '.join(sizes)})", sizes

    def step_flat(self, x, shape, axis):
        flat = self.rng.choice(["{}.ravel()[::-1]", "np.roll({}.ravel(), 1)", "{}.T.ravel()[::-1]"]).format(x)
        return f"{flat}.reshape({', '.join(shape)}).T", shape[::-1]

    def step_slice(self, x, shape, axis):
        n = shape[axis]
        text, size = self.rng.choice([("::-1", n), ("1:", f"max({n} - 1, 0)"), ("::2", f"({n} + 1) // 2")])
        return f"{x}[{':, ' * axis}{text}]", [*shape[:axis], size, *shape[axis + 1 :]]

    def step_concatenate(self, x, shape, axis):
        size = self.rng.choice([shape[axis], "b", "1"])
        other = self.like([*shape[:axis], size, *shape[axis + 1 :]])
        return f"np.concatenate([{x}, {other}], {axis})", [*shape[:axis], f"{shape[axis]} + {size}", *shape[axis + 1 :]]

    def step_stack(self, x, shape, axis):
        if len(shape) > 3:
            return x, shape
        return f"np.stack([{x}, {self.like(shape)}], {axis})", [*shape[:axis], "2", *shape[axis:]]

    def step_assign(self, x, shape, axis):
        index = f"[{':, ' * axis}{self.rng.choice(['1:', ':-1', '::2', '::-3'])}]"
        return f"{x}.copy(); v{len(self.lines)}{index} += {self.like(shape)}{index}", shape

    def step_matmul(self, x, shape, axis):
        size = self.rng.choice("abc")
        other = self.like([*self.rng.choice([(), shape[:-2]]), shape[-1], size])
        return f"np.tanh({x} @ {other} * 0.25)", [*shape[:-1], size]

    def step_cumsum(self, x, shape, axis):
        return f"np.cumsum({x}, {axis}) * 0.25", shape

    def step_sort(self, x, shape, axis):
        return f"np.sort({x}, {axis})", shape

    def pair(self, names, axis):
        """The results of a body, which may swap, repeat or pass on what it is given."""
        forms = ["{0}", "{0}", "np.ones_like({0})", "np.flip({0}, {2})", "np.tanh({0} - {1})", "{0} + 1"]
        return ", ".join(self.rng.choice(forms).format(*self.rng.choices(names, k=2), axis) for _ in range(2))

    def step_cond(self, x, shape, axis):
        branches = ", ".join(f"lambda p, q: ({self.pair(['p', 'q', x], axis)})" for _ in range(2))
        return f"np.subtract(*zimt.cond(sizes.sum() == a % 2, {branches}, {x}, {self.like(shape)}))", shape

    def step_loop(self, x, shape, axis):
        body = f"lambda s: (s[0] + 1, {self.pair(['s[1]', 's[2]', x], axis)})"
        start = f"(np.int64(0), {x}, {self.like(shape)})"
        return f"np.subtract(*zimt.while_loop(lambda s: s[0] < b % 4, {body}, {start})[1:])", shape

    def step_take(self, x, shape, axis):
        return f"np.take({x}, np.arange({shape[axis]}) // 2 - 1, {axis})", shape


def function_of(program):
    scope = {"np": np, "zimt": zimt}
    exec(program.source, scope)
    return scope["program"]


@pytest.mark.parametrize("seed", SEEDS)
def test_fused_unfused_and_numpy_agree(seed, monkeypatch):
    program = Program(seed)
    print(program.source)
    function = function_of(program)
    traced = trace_call(function, program.arguments({"a": 7, "b": 9, "c": 11}, seed), {})
    fused = compile_graph(traced.graph, list(MACHINES.values())[seed % len(MACHINES)])
    monkeypatch.setattr(grouping, "merge", lambda *kernels: None)
    monkeypatch.setattr(fuse, "stored_values", lambda graph, _: {x for node in graph.nodes for x in node.outputs})
    unfused = compile_graph(traced.graph)
    for round in range(6):
        sizes = dict(zip("abc", program.rng.choices(SIZES[: 10 - round], k=3), strict=True))
        if max(np.prod([eval(n, {}, sizes) for n in shape]) for shape in program.shapes.values()) > 1e6:
            continue
        arguments = program.arguments(sizes, seed)
        inputs = traced.gather_inputs(tuple(arguments), {})
        for expected, *results in zip(function(*arguments), fused(*inputs), unfused(*inputs), strict=True):
            for result in results:
                assert_near(result, np.asarray(expected), 2e-5)
