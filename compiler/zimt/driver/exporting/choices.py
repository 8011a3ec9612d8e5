"""What an export is made for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from zimt.codegen.toolchain import tool
from zimt.driver.options import local_gpu, require_precision, require_target
from zimt.errors import ZimtError
from zimt.kernel.target import Target, cpu_target, gpu_target

Names = str | Sequence[str]  # in one string, with commas between


@dataclass(frozen=True)
class Choices:
    name: str
    target: str
    cpus: list[Target]  # the best first
    gpus: list[Target]  # the oldest first
    precision: str | None
    cc: list[str]
    ar: list[str]

    @classmethod
    def checked(cls, name: str, target: str, cpu: Names, arch: Names | None, precision: str | None) -> Self:
        require_target(target)
        require_precision(precision, target)
        if not re.fullmatch(r"(?!zimt(_|$))[A-Za-z]\w{0,63}", name, re.ASCII):
            raise ZimtError(f"the name is {name!r}, but must be a C identifier that does not start with zimt_ or _")
        cpus = sorted(map(cpu_target, _listed(cpu)), key=lambda machine: -len(machine.features))
        if len({machine.architecture for machine in cpus}) != 1:
            raise ZimtError(f"a library has code for one architecture, but cpu is {', '.join(_listed(cpu)) or 'empty'}")
        gpus = sorted(map(gpu_target, _listed(arch or ())), key=lambda gpu: len(gpu.features))
        if target == "cuda":  # its host code gains nothing from a newer CPU
            cpus, gpus = [cpu_target("x86-64-v2" if cpus[0].x86 else "aarch64")], gpus or [local_gpu()]
        elif gpus:
            raise ZimtError(f"arch names a GPU, but the target is {target!r}")
        return cls(name, target, cpus, gpus, precision, tool("cc", cpus[0]), tool("ar", cpus[0]))

    @property
    def entries(self) -> dict[str, Target]:
        return {f"{self.name}_entry_{machine.name.replace('-', '_')}": machine for machine in self.cpus}


def _listed(names: Names) -> list[str]:
    return list(dict.fromkeys(map(str.strip, names.split(",") if isinstance(names, str) else names)))
