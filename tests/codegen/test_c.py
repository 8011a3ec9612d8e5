"""The C printer: its code builds without a warning or a flag, and gives the bits that LLVM's does."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

from compile_helpers import MACHINES, compile_call, graph_of
from opcode_helpers import DRIVER, ROW_BYTES, Sampler
from tracing_helpers import floats
from zimt.codegen import toolchain
from zimt.codegen.c import print_module
from zimt.codegen.native import object_code
from zimt.driver.options import Options
from zimt.driver.pipeline import lower_all, partition
from zimt.kernel.builder import FunctionBuilder
from zimt.kernel.ir import DOT_OPCODES, INDEX, PURE_OPCODES, Module, Type
from zimt.kernel.target import cpu_target, runs_here
from zimt.shapes.dtypes import f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

STRICT = ["-Wall", "-Wextra", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
TARGETS = {name: cpu_target(name) for name in ("x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64")}
TARGETS |= {name: MACHINES[name].machine for name in ("neon-shaped",)}

# Scalars, and vectors below, at and above a register.
CASES = [(f32, 1), (f64, 1), (i32, 1), (u16, 1), (i64, 1), (f32, 2), (f32, 16), (f64, 8), (f32, 32)]
CASES += [(i8, 4), (u8, 32), (i16, 8), (u16, 2), (i32, 16), (u32, 4), (i64, 8), (u64, 2)]

each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
each_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang"])


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def command_for(compiler, target):
    triple = f"{target.architecture}-linux-gnu"
    gcc = installed("gcc" if target.architecture == cpu_target().architecture else f"{triple}-gcc")
    return [gcc] if compiler == "gcc" else [installed(compiler), f"--target={triple}"]


def compile_strictly(module, target, compiler, folder, *flags):
    (folder / "kernels.c").write_text(print_module(module, target), "ascii")
    toolchain.run([*command_for(compiler, target), *STRICT, "-O2", *flags, "-c", "kernels.c"], folder)


@cache
def sampler(target):
    return Sampler(target, CASES)


def rows_from_object(sample, target, folder, *flags):
    """Links kernels.o into a program, and runs that."""
    if target.architecture == cpu_target().architecture and not runs_here(target):
        pytest.skip(f"this CPU is no {target.name}")
    emulator = [] if runs_here(target) else [installed(f"qemu-{target.architecture}")]
    (folder / "driver.c").write_text(DRIVER)
    linker = [*command_for("gcc", target), *flags, *["-static"] * bool(emulator)]
    toolchain.run([*linker, "driver.c", "kernels.o", "-lm", "-o", "driver"], folder)
    command = [*emulator, folder / "driver", str(len(sample.input)), str(len(sample.labels) * ROW_BYTES)]
    output = subprocess.run(command, input=sample.input, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.uint8).reshape(-1, ROW_BYTES)


def differences_from_llvm(sample, target, compiler, folder, *flags):
    compile_strictly(sample.module, target, compiler, folder, *flags)
    ours = rows_from_object(sample, target, folder, *flags)
    (folder / "kernels.o").write_bytes(object_code(sample.module, target))
    theirs = rows_from_object(sample, target, folder)
    return [label for label, same in zip(sample.labels, (ours == theirs).all(1), strict=True) if not same]


def test_the_sample_holds_every_pure_opcode():
    """No one CPU has all the dot products. The tests of narrow products run each, through both printers."""
    text = str(sampler(TARGETS["x86-64-v4"]).module)
    assert [opcode for opcode in PURE_OPCODES - DOT_OPCODES if f" = {opcode}(" not in text] == []


@each_compiler
@each_target
def test_every_opcode_gives_llvms_bits(target, compiler, tmp_path):
    assert differences_from_llvm(sampler(target), target, compiler, tmp_path) == []


def test_every_opcode_is_clean_under_the_sanitizers(tmp_path):
    sample = Sampler(cpu_target(), [(f32, 1), (i32, 1), (u16, 1), (i64, 1), (f32, 16), (i32, 8)])
    assert differences_from_llvm(sample, cpu_target(), "gcc", tmp_path, *SANITIZED) == []


def every_schedule(x, w):
    scores = np.exp(x @ w - np.max(x @ w, 1, keepdims=True))
    attended = scores / scores.sum(1, keepdims=True) @ np.tanh(w)
    chosen = np.take_along_axis(x, np.argsort(x, 1), 1)
    return attended, np.cumsum(chosen, 1), x.astype(np.float16).var(0), np.sin(w.T) + w, (x > 1).any(1)


@each_compiler
@each_target
def test_whole_programs_give_no_warning(target, compiler, tmp_path):
    (module,) = lower_all(partition(graph_of(every_schedule, "f32[n, d]", "f32[d, d]")), {"entry": target}).modules
    compile_strictly(module, target, compiler, tmp_path)
    symbols = subprocess.check_output([installed("nm"), "-gj", "--defined-only", tmp_path / "kernels.o"], text=True)
    assert symbols.split() == ["entry"]


@each_compiler
def test_whole_programs_give_llvms_bits(compiler, monkeypatch):
    monkeypatch.setenv("CC", installed(compiler))
    ours, theirs = (compile_call(every_schedule, Options(name), floats(9, 8), floats(8, 8)) for name in ("c", "cpu"))
    for rows, depth in (1, 5), (37, 70), (300, 129):
        inputs = floats(rows, depth), floats(depth, depth, seed=1)
        assert [x.tobytes() for x in ours(*inputs)] == [x.tobytes() for x in theirs(*inputs)]


NOTES = ["*/ #error out", "/* nested", "line\n#error out", "slash\\", "*\\\n/ #error out", "*??/\n/ #error out"]
NOTES += ["??) ???/", "Zimtstern \u2605 \u202e\0\udc80", "**//", "x" * 109 + "*/ #error out", "/" + "*/" * 200, " "]


@each_compiler
def test_a_note_stays_a_comment(compiler, tmp_path):
    module, target = Module(), cpu_target()
    for number, note in enumerate(NOTES):
        function = FunctionBuilder(module, target, f"noted{number}", [INDEX]).function
        function.exported, function.note = True, note
    compile_strictly(module, target, compiler, tmp_path, "-std=c11")
    assert r"Zimtstern \u2605" in (tmp_path / "kernels.c").read_text()


def test_a_loop_reads_as_a_person_would_write_it():
    module, target = Module(), cpu_target("x86-64-v3")
    b = FunctionBuilder(module, target, "double_all", [Type(f32, pointer=True), INDEX])
    b.function.note = "Computes multiply"
    with b.loop(0, b.params[1], 16) as at:
        x = b.load(b.params[0] + at, 16)
        x.unary("sqrt")
        b.store(b.params[0] + at, x * 2)
    assert print_module(module, target).endswith("""
/* Computes multiply */
static KERNEL void double_all(f32 *p0, i64 v1) {
    for (i64 k2 = 0; k2 < v1; k2 += 16) {
        f32 *p3 = AT(f32, p0, k2);
        f32x8 v4 = LOAD(f32x8, p3);
        f32 *p5 = AT(f32, p3, 8);
        f32x8 v6 = LOAD(f32x8, p5);
        STORE(f32x8, p3, v4 * SPLAT(f32x8, 2.0f));
        STORE(f32x8, p5, v6 * SPLAT(f32x8, 2.0f));
    }
}
""")
