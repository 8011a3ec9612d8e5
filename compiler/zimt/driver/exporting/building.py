"""Writes an export's files into an empty folder."""

import shutil
import struct
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from zimt.codegen import toolchain
from zimt.driver.exporting.choices import Choices
from zimt.driver.exporting.publishing import digest_of
from zimt.driver.exporting.scaffold import example_sizes, render, runtime_sources, template_text
from zimt.driver.pipeline import Lowered, lower_all, partition
from zimt.driver.progress import progress
from zimt.driver.residency import release_graphs
from zimt.driver.sources import Built
from zimt.driver.weights import Weights
from zimt_runtime.manifest import MANIFEST, VERSION, Manifest

_RUNTIME = ("zimt_host.h", "pool.c", "memory.c", "cpu.c", "run.c", "state.c")
_CUDA_RUNTIME = (
    "nvidia.h",
    "zimt_cuda.h",
    "internal.h",
    "call.h",
    "device.c",
    "blas.c",
    "graphs.c",
    "call.c",
    "transfers.c",
)
_LINK_FLAGS = ("-shared", "-Wl,--as-needed")
_WEIGHTS_HEADER = struct.Struct("<16sqq32s")  # magic, version, the bytes that follow, their digest


def build_export(build_graph: Callable[[], Built], stage: Path, choices: Choices) -> None:
    stages = "reading", "fusing", "generating code", "linking"
    with ThreadPoolExecutor() as threads, progress(choices.name, stages) as advance:
        _Build(stage, choices, threads).run(build_graph, advance)


class _Build:
    """The C compiler runs beside zimt's own, on each source as soon as that is written."""

    def __init__(self, stage: Path, choices: Choices, threads: ThreadPoolExecutor) -> None:
        self.stage, self.choices, self.name, self.threads = stage, choices, choices.name, threads
        self.sources: list[str] = []
        self.objects: list[str] = []
        self.libraries = ["-lm", "-pthread", *["-ldl"] * bool(choices.gpus)]
        self.compiling: list[Future[None]] = []

    def run(self, build_graph: Callable[[], Built], advance: Callable[[], None]) -> None:
        self._write("zimt_abi.h", template_text("zimt_abi.h"))
        for name, text in runtime_sources(self.name, _RUNTIME, _CUDA_RUNTIME * bool(self.choices.gpus)).items():
            (self._compile if name.endswith(".c") else self._write)(f"src/{name}", text)
        graph, gpu = build_graph().standalone_graph(), next(iter(self.choices.gpus), None)
        examples = example_sizes(graph)
        advance()
        program = partition(graph, gpu is not None, len(graph.inputs), self.choices.precision, self.choices.cpus[0])
        del graph
        release_graphs()
        advance()
        lowered = lower_all(program, self.choices.entries, gpu, self.choices.precision == "tf32")
        self._generate_code(lowered)
        cpus = self.choices.cpus
        manifest = Manifest(
            self.name,
            self.choices.target,
            cpus[0].architecture,
            [machine.name for machine in self.choices.gpus or cpus],
            f"zimt {version('zimt')}",
            _digest(lowered.weights),
            lowered.signature.as_json(),
            files={},
        )
        header = _WEIGHTS_HEADER.pack(b"zimt weights", VERSION, lowered.weights.size, manifest.weights.encode())
        self._scaffold(lowered, {"id": manifest.id, "header": header, "example_sizes": examples})
        with (self.stage / manifest.weights_file).open("wb") as file:
            file.write(header)
            file.writelines(lowered.weights.chunks())
        advance()
        self._link()
        self._write(MANIFEST, replace(manifest, files=self._listing()).text())

    def _write(self, name: str, text: str) -> None:
        (self.stage / name).parent.mkdir(exist_ok=True)
        (self.stage / name).write_text(text, "ascii")

    def _compile(self, name: str, text: str) -> None:
        self._write(name, text)
        self.sources.append(name)
        self.objects.append(f"{name.removesuffix('.c')}.o")
        command = [*self.choices.cc, *toolchain.C_FLAGS, "-c", name, "-o", self.objects[-1]]
        self.compiling.append(self.threads.submit(toolchain.run, command, self.stage))

    def _generate_code(self, lowered: Lowered) -> None:
        for module, machine in zip(lowered.modules, self.choices.cpus, strict=True):
            stem = "src/host" if lowered.gpu else f"src/kernels_{machine.name.replace('-', '_')}"
            if self.choices.target == "cpu":
                from zimt.codegen.native import object_code

                self.objects.append(f"{stem}.o")
                (self.stage / self.objects[-1]).write_bytes(object_code(module, machine))
            else:
                from zimt.codegen.c import print_module

                self._compile(f"{stem}.c", print_module(module, machine))
        if lowered.gpu:
            from zimt.codegen import cuda, nvrtc

            self._write("src/kernels.cu", source := cuda.print_module(lowered.gpu.module))
            for gpu in self.choices.gpus:
                (self.stage / f"src/kernels_{gpu.name}.cubin").write_bytes(nvrtc.compile_cuda(source, gpu.name).cubin)

    def _scaffold(self, lowered: Lowered, facts: dict[str, Any]) -> None:
        facts |= {
            "name": self.name,
            "signature": lowered.signature,
            "weights": lowered.weights,
            "variants": self.choices.entries,
            "api_source": template_text("export/api.c"),
            "device": lowered.gpu
            and {"archs": [gpu.name for gpu in self.choices.gpus], "kernels": list(lowered.gpu.kernels)},
        }
        self._write(f"{self.name}.h", render("model.h", facts))
        self._compile("src/model.c", render("model.c", facts))
        self._write("main.c", render("main.c", facts))
        sources = self.sources if self.choices.target != "cpu" else []
        commands = {
            "sources": sources,
            "flags": toolchain.C_FLAGS,
            "link_flags": _LINK_FLAGS,
            "libraries": self.libraries,
        }
        self._write("Makefile", render("Makefile", facts | commands))

    def _link(self) -> None:
        for compilation in self.compiling:
            compilation.result()
        toolchain.run([*self.choices.ar, "rcs", f"lib{self.name}.a", *self.objects], self.stage)
        link = [*self.choices.cc, *_LINK_FLAGS, *self.objects, *self.libraries, "-o", f"lib{self.name}.so"]
        toolchain.run(link, self.stage)
        for name in self.objects:
            (self.stage / name).unlink()
        if self.choices.target == "cpu":
            shutil.rmtree(self.stage / "src")

    def _listing(self) -> dict[str, str | None]:
        files = sorted(path for path in self.stage.rglob("*") if path.is_file())
        built = (".a", ".so", ".weights", ".cubin")
        return {str(x.relative_to(self.stage)): None if x.suffix in built else digest_of(x) for x in files}


def _digest(weights: Weights) -> str:
    digest = xxh3_128()
    for chunk in weights.chunks():
        digest.update(chunk)
    return digest.hexdigest()
