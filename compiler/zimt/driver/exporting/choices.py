"""What an export is made for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from zimt.codegen.toolchain import tool
from zimt.driver.options import require_target
from zimt.errors import ZimtError
from zimt.kernel.target import Target, cpu_target


@dataclass(frozen=True)
class Choices:
    name: str
    target: str
    cpus: list[Target]  # the best first
    cc: list[str]
    ar: list[str]

    @classmethod
    def checked(cls, name: str, target: str, cpu: str | Sequence[str]) -> Self:
        require_target(target)
        if not re.fullmatch(r"(?!zimt(_|$))[A-Za-z]\w{0,63}", name, re.ASCII):
            raise ZimtError(f"the name is {name!r}, but must be a C identifier that does not start with zimt_ or _")
        names = [part.strip() for part in cpu.split(",")] if isinstance(cpu, str) else cpu
        cpus = sorted(map(cpu_target, dict.fromkeys(names)), key=lambda machine: -len(machine.features))
        if len({machine.architecture for machine in cpus}) != 1:
            raise ZimtError(f"one library holds code for one architecture, but cpu lists {', '.join(names) or 'none'}")
        return cls(name, target, cpus, tool("cc", cpus[0]), tool("ar", cpus[0]))

    @property
    def entries(self) -> dict[str, Target]:
        return {f"{self.name}_entry_{machine.name.replace('-', '_')}": machine for machine in self.cpus}
