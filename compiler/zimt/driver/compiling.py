"""`zimt.compile`: opens the source, and picks the kind of model that it needs."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from zimt.driver.files import ModelFile, model_path
from zimt.driver.model import CompiledModel
from zimt.driver.options import Options
from zimt.driver.per_value import ModelPerValue
from zimt.errors import ValuesNeededError

if TYPE_CHECKING:
    from zimt.driver.sources import Shapes, Source


def compile_model(
    source: Any, inputs: Sequence[str] | None, options: Options, shapes: "Shapes"
) -> CompiledModel | ModelPerValue:
    compile_for = partial(CompiledModel, _opened(source, inputs), options, dict(shapes))
    try:
        return compile_for({})
    except ValuesNeededError as need:
        return ModelPerValue(compile_for, need)


def _opened(source: Any, inputs: Sequence[str] | None) -> "ModelFile | Source":
    if isinstance(source, str | os.PathLike) and inputs is None:
        return ModelFile(model_path(source))
    from zimt.driver.sources import open_source

    return open_source(source, inputs)
