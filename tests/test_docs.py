"""The Python in the manual runs, and the IR that it shows is what the compiler prints."""

import re
from pathlib import Path

import numpy as np
import pytest

from compile_helpers import graph_of
from zimt.driver.pipeline import partition, plan
from zimt.kernel.target import cpu_target

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/deployment.md", "docs/shapes.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, scope = blocks(page, "python"), {"__name__": "example"}
    assert examples
    for example in examples:
        exec(example, scope)


def test_the_architecture_page_shows_the_real_graph_and_kernel():
    scope = {"np": np}
    exec(blocks("docs/architecture.md", "python")[0], scope)
    graph = graph_of(scope["unit"], "f32[n, 64]")
    (kernel,) = plan(partition(graph), cpu_target()).kernels
    assert [f"{graph}\n", f"{kernel}\n"] == blocks("docs/architecture.md", "text")[:2]
