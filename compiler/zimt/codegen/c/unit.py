"""A module as one translation unit, which needs no header and no compiler flag."""

from functools import cache
from importlib.resources import files

from zimt.codegen.c.helpers import Helpers
from zimt.codegen.c.splitting import split_vectors
from zimt.codegen.c.vectors import VectorPrinter
from zimt.kernel.ir import Module
from zimt.kernel.target import Target


@cache
def _prelude() -> str:
    return files("zimt_templates").joinpath("cpu_prelude.h").read_text("ascii").strip()


def print_module(module: Module, target: Target) -> str:
    helpers = Helpers(target)
    printers = [VectorPrinter(split_vectors(function, target), helpers) for function in module.functions.values()]
    definitions = [printer.definition() for printer in printers]
    enabled = ",".join(target.features) if target.x86 else "arch=armv8.2-a+dotprod" * ("dotprod" in target.features)
    features = f'#define FEATURES "{enabled}"\n' if enabled else ""
    sections = [
        f"/* Kernels that zimt made for {target.name}. */",
        f"{features}#define VECTOR_BITS {8 * target.vector_bytes}",
        _prelude(),
        "\n".join(helpers.types.values()),
        *helpers.functions.values(),
        "\n".join(f"{printer.header()};" for printer in printers),
        *definitions,
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
