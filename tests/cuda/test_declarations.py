"""zimt's own declarations of NVIDIA's interfaces, against NVIDIA's headers."""

import re
from pathlib import Path

import zimt_templates

import zimt_runtime
from cuda_stand_in.building import SOURCES, configuration
from export_helpers import run
from zimt.schedules.gpu.host import HostCall, LibraryMatrix

TEMPLATES = Path(zimt_templates.__file__).parent

SAME_CALLS = """
    #include "cublaslt/descriptors.h"  // for cublasLt.h
    #include <cuda.h>
    #include <nvrtc.h>
    #include <cstddef>
    #include <type_traits>
    #include "cuda/nvidia.h"
    #include "%s"
    using namespace std;

    // Ours may have void * for any pointer, and int for an enum.
    template <class Ours, class Theirs> constexpr bool fits() {
        if constexpr (is_pointer_v<Ours> && is_pointer_v<Theirs>) {
            using Our = remove_cv_t<remove_pointer_t<Ours>>;
            if constexpr (is_void_v<Our>) return true;
            else return fits<Our, remove_cv_t<remove_pointer_t<Theirs>>>();
        } else if constexpr (is_enum_v<Theirs>) return is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
        else if constexpr (is_class_v<Theirs>) return is_class_v<Ours> && sizeof(Ours) == sizeof(Theirs);
        else if constexpr (is_integral_v<Ours> && is_integral_v<Theirs>)
            return sizeof(Ours) == sizeof(Theirs) && is_signed_v<Ours> == is_signed_v<Theirs>;
        else return false;
    }
    template <class R, class... A, class S, class... B> constexpr bool same_call(R (*)(A...), S (*)(B...)) {
        return fits<R, S>() && (fits<A, B>() && ...);
    }
    static_assert(!same_call((int (*)(int))0, cuInit) && !same_call((int (*)(int *, size_t))0, cuMemAlloc));

    #define FUNCTION(result, name, ...) static_assert(same_call((result (*)(__VA_ARGS__))0, name), #name);
    #define NVRTC(name) static_assert(same_call(decltype(zimt_nvrtc::name){}, name), #name);
    #define CONSTANT(name, value) static_assert(name == value, #name);
    #define FIELD(Ours, Theirs, name) \\
        static_assert(offsetof(Ours, name) == offsetof(Theirs, name) && sizeof(Ours::name) == sizeof(Theirs::name));
    NVIDIA_DRIVER(FUNCTION) NVIDIA_BLAS(FUNCTION) NVIDIA_CONSTANTS(CONSTANT)
"""
STRUCTS = {
    "nv_kernel_node, CUDA_KERNEL_NODE_PARAMS": "func gridDimX blockDimX blockDimZ sharedMemBytes kernelParams kern ctx",
    "nv_pool_properties, CUmemPoolProps": "allocType handleTypes location win32SecurityAttributes",
    "nv_heuristic, cublasLtMatmulHeuristicResult_t": "algo workspaceSize state",
}


def test_signatures_constants_and_structs(tmp_path):
    nvrtc = Path(zimt_runtime.__file__).with_name("nvrtc.h")
    lines = [SAME_CALLS % nvrtc, *(f"NVRTC({name})" for name in re.findall(r"\(\*(\w+)\)", nvrtc.read_text()))]
    lines += [f"FIELD({structs}, {name})" for structs, names in STRUCTS.items() for name in names.split()]
    (tmp_path / "check.cpp").write_text("\n".join(lines))
    headers = [flag for flag in configuration() if flag.startswith("-isystem")]
    assert (
        run("g++", "-std=c++20", "-fsyntax-only", *headers, f"-I{TEMPLATES}", f"-I{SOURCES}", tmp_path / "check.cpp")
        == ""
    )


def test_each_driver_function_has_the_version_that_the_header_picks(tmp_path):
    """A name without its _v2 would be found too, but is an older function with other parameters."""
    (tmp_path / "names.c").write_text(
        '#include <cuda.h>\n#include "cuda/nvidia.h"\n#define PAIR(result, name, ...) @ #name name\nNVIDIA_DRIVER(PAIR)'
    )
    headers = [flag for flag in configuration() if flag.startswith("-isystem")]
    pairs = re.findall(r'@ "(\w+)" (\w+)', run("cc", "-E", "-P", *headers, f"-I{TEMPLATES}", tmp_path / "names.c"))
    assert len(pairs) > 30
    assert [ours for ours, theirs in pairs if ours != theirs] == []


def test_generated_code_and_the_host_agree(tmp_path):
    fields = {"cuda_call": HostCall.fields[-5:], "cuda_matrix": LibraryMatrix._fields}
    first_word = {"cuda_call": len(HostCall.fields) - 5, "cuda_matrix": 0}
    checks = [
        f'_Static_assert(offsetof({struct}, {name}) == {8 * word}, "{name}");'
        for struct, names in fields.items()
        for word, name in enumerate(names, first_word[struct])
    ]
    (tmp_path / "check.c").write_text("\n".join(['#include "cuda/call.h"', *checks]))
    assert run("cc", "-fsyntax-only", f"-I{TEMPLATES}", tmp_path / "check.c") == ""
