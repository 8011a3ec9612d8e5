"""Installs zimt as its users do, and runs it away from the checkout."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import zimt

PACKAGES = {"compiler/zimt": "zimt", "runtime/zimt_runtime": "zimt_runtime", "templates": "zimt_templates"}
RUNTIME_PROJECT = ("runtime/pyproject.toml", "runtime/setup.py", "runtime/MANIFEST.in", "runtime/templates")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(pytestconfig, tmp_path_factory):
    """The project's sources as they are now, without build products."""
    copy = tmp_path_factory.mktemp("source")
    for folder in PACKAGES:
        products = shutil.ignore_patterns("__pycache__", "*.so", "*.egg-info")
        shutil.copytree(pytestconfig.rootpath / folder, copy / folder, ignore=products)
    for file in ("pyproject.toml", "setup.py", "README.md", ".gitignore", *RUNTIME_PROJECT):
        shutil.copy(pytestconfig.rootpath / file, copy / file, follow_symlinks=False)
    return copy


def install_and_run_demo(requirement, folder):
    """The new environment borrows this one's dependencies. Named in a .pth file, they bring no editable install."""
    environment = folder / "environment"
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = environment / "bin" / "python"
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run(python, "-m", "pip", "install", *offline, requirement, cwd=folder)
    for package in PACKAGES.values():
        assert run(python, "-c", f"import {package}; print({package}.__file__)", cwd=folder).startswith(str(packages))
    return run(environment / "bin" / "zimt", "demo", cwd=folder)


def test_a_wheel_built_from_the_sdist_is_complete(source, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)
    (sdist,), (wheel,) = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.whl")
    with tarfile.open(sdist) as archive:
        in_sdist = {name.partition("/")[2] for name in archive.getnames()}
    with zipfile.ZipFile(wheel) as archive:
        in_wheel = set(archive.namelist())

    assert {f"zimt_runtime/_native{EXTENSION_SUFFIXES[0]}", "zimt_templates/zimt_abi.h", "zimt/py.typed"} <= in_wheel
    for folder, package in PACKAGES.items():
        files = [file.relative_to(source / folder) for file in (source / folder).rglob("*")]
        files = [file for file in files if file.suffix in (".py", ".c", ".h")]
        assert {f"{folder}/{file}" for file in files} <= in_sdist
        assert {f"{package}/{file}" for file in files} <= in_wheel
    assert "sizes match NumPy" in install_and_run_demo(wheel, tmp_path)


def test_install_from_a_git_url(source, tmp_path):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "--message", "Add the sources"]):
        run(*git, *step, cwd=source)
    assert "sizes match NumPy" in install_and_run_demo(f"git+{source.as_uri()}", tmp_path)


def test_the_runtime_alone_serves_an_export_with_numpy_and_cffi(source, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source / "runtime", cwd=tmp_path)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as archive:
        archive.extractall(tmp_path / "packages")
    (metadata,) = (tmp_path / "packages").glob("zimt_runtime-*/METADATA")
    assert re.findall(r"Requires-Dist: (\w+)", metadata.read_text()) == ["numpy", "cffi"]
    for pattern in "numpy", "numpy.libs", "_cffi_backend*":
        for path in Path(sysconfig.get_path("purelib")).glob(pattern):
            (tmp_path / "packages" / path.name).symlink_to(path)
    zimt.compile(lambda x: x.sum(), inputs=["f32[n]"]).export(tmp_path / "out", target="cpu")
    script = "import zimt_runtime; print(zimt_runtime.load('../out')([1.5, 2]))"
    assert run(sys.executable, "-S", "-c", script, cwd=tmp_path / "packages") == "3.5\n"
