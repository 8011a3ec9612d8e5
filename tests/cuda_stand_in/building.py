"""Builds the three libraries, once for each state of their sources."""

import fcntl
import functools
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
DRIVER = "libcuda.so.1"
# The driver comes first, as the others link to it.
LIBRARIES = {DRIVER: ["driver", "device"], "libnvrtc.so.13": ["nvrtc"], "libcublasLt.so.13": ["cublaslt"]}
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-fPIC", "-pthread", "-fno-strict-aliasing", "-fno-semantic-interposition"]
# The rest only checks arguments, and builds much sooner unoptimised.
HOT_FOLDERS_AND_FILES = {"device", "product.cpp"}


def wheel_file(wheel: str, pattern: str) -> Path:
    return next(Path(file.locate()).resolve() for file in importlib.metadata.files(wheel) if file.match(pattern))


def compiler() -> str:
    path = shutil.which("g++")
    if path is None:
        raise RuntimeError("the CUDA stand-in needs g++, for its sanitizers' callbacks")
    return path


def configuration() -> list[str]:
    headers = {"nvidia-cuda-runtime": "cuda.h", "nvidia-cuda-nvrtc": "nvrtc.h", "nvidia-cublas": "cublasLt.h"}
    return [
        *(f"-isystem{wheel_file(wheel, header).parent}" for wheel, header in headers.items()),
        f'-DSTAND_IN_COMPILER="{compiler()}"',
        f'-DSTAND_IN_NVRTC="{wheel_file("nvidia-cuda-nvrtc", "libnvrtc.so.13")}"',
        f'-DSTAND_IN_NVRTC_BUILTINS="{wheel_file("nvidia-cuda-nvrtc", "libnvrtc-builtins.so.*")}"',
    ]


def digest(flags: list[str]) -> str:
    files = sorted([*SOURCES.glob("*/*.h"), *SOURCES.glob("*/*.cpp"), Path(__file__)])
    return hashlib.sha256(repr([flags, [file.read_bytes() for file in files]]).encode()).hexdigest()[:16]


def run_compiler(*arguments: str | Path) -> None:
    subprocess.run([compiler(), *arguments], check=True)


def build_into(folder: Path, flags: list[str]) -> None:
    def compile_source(source: Path) -> Path:
        level = "-O2" if HOT_FOLDERS_AND_FILES & {source.parent.name, source.name} else "-O0"
        target = folder / f"{source.parent.name}-{source.stem}.o"
        run_compiler(*flags, level, f"-I{SOURCES}", "-c", source, "-o", target)
        return target

    for soname, parts in LIBRARIES.items():
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_source, (file for part in parts for file in SOURCES.glob(f"{part}/*.cpp"))))
        needed = [] if soname == DRIVER else [folder / DRIVER]
        options = f"-Wl,-soname,{soname},-rpath,$ORIGIN,-Bsymbolic,-z,defs,-z,nodelete"
        run_compiler("-shared", "-pthread", options, *objects, *needed, "-ldl", "-o", folder / soname)
        for file in objects:
            file.unlink()
    for header in ("prelude.h", "abi.h"):
        shutil.copy(SOURCES / "device" / header, folder)


@functools.cache
def build() -> Path:
    """Returns the folder that holds the libraries. Of the processes that call this together, one builds."""
    flags = FLAGS + configuration()
    folder = SOURCES.parents[1] / "build" / "cuda_stand_in" / digest(flags)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                unfinished = Path(scratch) / folder.name
                unfinished.mkdir()
                build_into(unfinished, [*flags, f'-DSTAND_IN_DIGEST="{folder.name}"'])
                unfinished.rename(folder)
    return folder
