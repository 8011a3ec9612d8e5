"""C programs that are built from an export alone, on this CPU and on emulated ones."""

import platform
import re

import numpy as np
import pytest

import zimt
from export_helpers import STRICT, build_host, compile_network, needs, network_cases, run

X86_LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the x86 levels are built by this machine's cc")
each_target = pytest.mark.parametrize("target", ["cpu", "c"])


@each_target
def test_the_example_builds_and_the_library_needs_only_the_system(tmp_path, target):
    compile_network().export(tmp_path, target=target)
    run("make", f"CFLAGS={' '.join(STRICT)}", cwd=tmp_path)
    assert re.match(r"output0: \[2, 7, 50\] .*\noutput1: \[2, 7\]", run("./main", "batch=2", "seq=7", cwd=tmp_path))
    assert "ids: seq is 301, but this model takes at most 300" in run("./main", "seq=301", cwd=tmp_path, status=1)
    assert "No such file" in run("./main", "absent.weights", cwd=tmp_path, status=1)
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "--dynamic", tmp_path / "libmodel.so"))
    assert set(needed) <= {"libc", "libm", "libpthread", "ld"}


@pytest.mark.parametrize("kind", ["a", "so"])
def test_two_models_link_into_one_program(tmp_path, kind):
    weight = np.arange(100, dtype=np.float32)
    zimt.compile(lambda x: x * weight, inputs=["f32[100]"]).export(tmp_path / "a", name="times", target="cpu")
    zimt.compile(lambda x: x + weight, inputs=["f32[100]"]).export(tmp_path / "b", name="plus", target="c")
    (tmp_path / "both.cpp").write_text("""
        #include <cstdio>
        #include "a/times.h"
        #include "b/plus.h"
        int main() {
            float x[100] = {0, 0, 0, 5}, y[100];
            int64_t sizes[] = {100}, room[1];
            zimt_tensor input = {x, sizes, nullptr, ZIMT_FLOAT + 4, 1, ZIMT_DEVICE_CPU}, middle = input, last = {};
            middle.data = y, last.sizes = room;
            times_model *first;
            plus_model *second;
            if (times_open(&first, "a/times.weights", nullptr, nullptr)) return 1;
            if (plus_open(&second, "b/plus.weights", nullptr, nullptr)) return 1;
            if (times_run(first, &input, &middle, nullptr) || plus_run(second, &middle, &last, nullptr)) return 1;
            std::printf("%g\\n", static_cast<float *>(last.data)[3]);
            zimt_error error;
            char text[80];
            input.rank = 2;
            times_run(first, &input, &middle, &error);
            std::puts(times_explain(&error, text, sizeof text));
        }""")
    libraries = tmp_path / f"a/libtimes.{kind}", tmp_path / f"b/libplus.{kind}"
    run("c++", *STRICT, "both.cpp", *libraries, "-pthread", "-o", "both", cwd=tmp_path)
    assert run("./both", cwd=tmp_path).startswith("18\nx: the dtype, rank or device")


def test_a_library_whose_threads_have_run_can_be_unloaded(tmp_path):
    zimt.compile(lambda x: np.exp(x), inputs=["f32[n]"]).export(tmp_path)
    (tmp_path / "plugin.c").write_text("""
        #include <dlfcn.h>
        #include <unistd.h>
        #include "model.h"
        #define CALL(name) ((__typeof__(&name))dlsym(library, #name))
        int main(void) {
            static float x[1 << 20], y[1 << 20];
            for (int round = 0; round < 20; round++) {
                void *library = dlopen("./libmodel.so", RTLD_NOW);
                zimt_tensor input = {x, (int64_t[]){1 << 20}, 0, ZIMT_FLOAT + 4, 1, 0}, output = input;
                zimt_context context = {.struct_size = sizeof context, .threads = 3};
                model_model *model;
                output.data = y;
                if (CALL(model_open)(&model, "model.weights", &context, 0)) return 1;
                if (CALL(model_run)(model, &input, &output, 0) || y[12345] != 1) return 1;
                CALL(model_close)(model);
                dlclose(library);
                usleep(1000);
            }
        }""")
    run("cc", *STRICT, "plugin.c", "-ldl", "-o", "plugin", cwd=tmp_path)
    assert run("./plugin", cwd=tmp_path) == ""


@on_x86
@needs("qemu-x86_64")
@each_target
def test_loading_picks_the_best_code_that_the_cpu_runs(tmp_path, target):
    compile_network().export(tmp_path / "out", target=target, cpu=X86_LEVELS)
    command = build_host(tmp_path / "out"), tmp_path / "out/model.weights", *network_cases(tmp_path)
    assert run(*command).endswith("parallel\n")
    for cpu, level in ("Haswell", "x86-64-v3"), ("Haswell,-fma", "x86-64-v2"), ("Nehalem", "x86-64-v2"):
        assert f"{level} {level}" in run("qemu-x86_64", "-cpu", cpu, *command[:4])
    assert "this CPU lacks sse4.1" in run("qemu-x86_64", "-cpu", "core2duo", *command, status=1)


@on_x86
@needs("qemu-x86_64")
def test_a_cpu_that_lacks_a_feature_gets_a_message(tmp_path):
    compile_network().export(tmp_path, target="cpu", cpu="x86-64-v4")
    run("make", cwd=tmp_path)
    assert "this CPU lacks avx512f" in run("qemu-x86_64", "-cpu", "Haswell", "./main", cwd=tmp_path, status=1)


@on_x86
@needs("qemu-aarch64", "aarch64-linux-gnu-gcc")
@each_target
def test_arm(tmp_path, target):
    compile_network().export(tmp_path / "out", target=target, cpu="aarch64")
    host = build_host(tmp_path / "out", "-static", cc="aarch64-linux-gnu-gcc")
    assert "aarch64 parallel" in run("qemu-aarch64", host, tmp_path / "out/model.weights", *network_cases(tmp_path))
