"""Imports run one way."""

import ast
from pathlib import Path

import pytest

from process_helpers import in_fresh_process

ROOT = Path(__file__).parents[1]
COMPILER, RUNTIME = ROOT / "compiler" / "zimt", ROOT / "runtime" / "zimt_runtime"

# Each part may import those on earlier lines, but not its neighbours.
LAYERS = [
    {"errors"},
    {"shapes"},
    {"kernel"},
    {"graph"},
    {"ops"},
    {"passes", "codegen", "frontends"},
    {"schedules"},
    {"driver"},
    {"analysis"},
    {"checking"},
    {"nn", "onnx_backend", "testing"},
    {"cli"},
    {"__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imports_of(path):
    """The dotted names that a file imports, or reads from the `zimt` package."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "zimt":
            yield f"zimt.{node.attr}"


def files_of(part):
    return [*(COMPILER / part).rglob("*.py"), *COMPILER.glob(f"{part}.py")]


def test_every_part_has_a_layer():
    parts = {path.relative_to(COMPILER).parts[0].removesuffix(".py") for path in COMPILER.rglob("*.py")}
    assert parts - {"__init__"} == set(LEVELS)


@pytest.mark.parametrize("part", sorted(LEVELS))
def test_a_part_imports_only_those_below_it(part):
    def allowed(name):
        package, other, *_ = *name.split("."), ""
        if package != "zimt" or other in (part, "", "__file__"):
            return True
        # The package's own names, such as `zimt.jit`, stand for the driver.
        return LEVELS.get(other, LEVELS["driver"]) < LEVELS[part]

    assert [(path.name, name) for path in files_of(part) for name in imports_of(path) if not allowed(name)] == []


def test_the_runtime_never_imports_the_compiler():
    packages = {name.partition(".")[0] for path in RUNTIME.rglob("*.py") for name in imports_of(path)}
    assert "cffi" in packages
    assert packages.isdisjoint({"zimt", "llvmlite", "onnx"})


@in_fresh_process
def test_heavy_modules_load_only_when_they_are_needed():
    import sys

    import zimt

    assert sys.modules.keys().isdisjoint({"llvmlite", "onnx", "cffi"})
    import numpy as np

    assert zimt.jit(lambda x: x + 1)(np.ones(1)) == 2
    assert sys.modules.keys().isdisjoint({"onnx", "rich", "scipy", "torch", "onnxruntime"})
