"""Kernels on the stand-in's device: what they compute, and what is reported."""

import ml_dtypes
import numpy as np
import pytest

from cuda_stand_in.calls import CallError, call, compile_image, download, kernel, launch, make, upload

INVALID_VALUE, ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 1, 700, 716, 719
VECTOR = """
    struct __align__(16) f32x4 { float lane[4]; };
    static __device__ __forceinline__ f32x4 splat(float x) { return {{x, x, x, x}}; }
    static __device__ __forceinline__ float first(f32x4 x) { return x.lane[0]; }"""


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_every_thread_of_a_three_dimensional_grid_runs_once():
    body = """
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[i] += i + offset;
        order[atomicAdd(turn, 1)] = i;"""
    out, order, turn = (upload(np.zeros(n, np.int32)) for n in (2520, 2520, 1))
    function = kernel("int *__restrict__ out, int *order, int *turn, long long offset", body)
    launch(function, out, order, turn, 7, grid=(4, 3, 2), block=(7, 5, 3))
    np.testing.assert_array_equal(download(out, 2520, np.int32), np.arange(2520) + 7)
    assert (np.diff(download(order, 2520, np.int32) // 105) < 0).any()


def test_reduction_with_shuffles_and_barriers():
    helper = """
        static __device__ __forceinline__ double warp_sum(double x) {
            for (int step = 16; step; step /= 2) x += __shfl_xor_sync(0xffffffffu, x, step);
            return x;
        }"""
    body = """
        __shared__ __align__(16) double partial[8];
        double sum = 0;
        for (int i = threadIdx.x; i < n; i += 256) sum += x[blockIdx.x * n + i];
        sum = warp_sum(sum);
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
        __syncthreads();
        if (threadIdx.x >= 32) return;
        sum = warp_sum(threadIdx.x < 8 ? partial[threadIdx.x] : 0.0);
        if (threadIdx.x == 0) out[blockIdx.x] = sum;"""
    x, out = random(5, 1000), upload(random(5))
    function = kernel("const float *x, float *out, int n", body, helper)
    launch(function, upload(x), out, 1000, grid=(5, 1, 1), block=(256, 1, 1))
    np.testing.assert_allclose(download(out, 5), x.sum(1, np.float64), rtol=1e-6)


def test_shuffles_and_votes_keep_to_their_segments():
    body = """
        long long lane = threadIdx.x;
        out[lane] = __shfl_sync(~0u, lane << 40, 11, 8) >> 40;
        out[32 + lane] = __shfl_up_sync(~0u, (float)lane, 3, 16);
        out[64 + lane] = __shfl_down_sync(~0u, (int)lane, 3, 16);
        out[96 + lane] = __ballot_sync(lane < 16 ? 0xffffu : 0xffff0000u, lane % 2) + __any_sync(~0u, lane == 9);"""
    out, lane = upload(np.zeros((4, 32), np.int64)), np.arange(32)
    launch(kernel("long long *out", body), out)
    expected = [
        lane // 8 * 8 + 3,
        np.where(lane % 16 < 3, lane, lane - 3),
        np.where(lane % 16 > 12, lane, lane + 3),
        np.where(lane < 16, 0xAAAA, 0xAAAA0000) + 1,
    ]
    np.testing.assert_array_equal(download(out, (4, 32), np.int64), expected)


@pytest.mark.parametrize(("barrier", "is_right"), [("__syncthreads();", True), ("__syncwarp();", False)])
def test_a_missing_barrier_reads_poison(barrier, is_right):
    body = f"""
        extern __shared__ __align__(16) unsigned char bytes[];
        ((float *)bytes)[threadIdx.x] = 1;
        {barrier}
        out[threadIdx.x] = ((float *)bytes)[0];"""
    out = upload(random(64))
    launch(kernel("float *out", body), out, block=(64, 1, 1), shared=256)
    assert np.isfinite(download(out, 64)).all() == is_right


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_mma_of_tiles_from_cp_async_and_ldmatrix(name, dtype):
    body = r"""
        __shared__ __align__(16) unsigned short tiles[2][16][16];
        int lane = threadIdx.x, row = lane % 16, column = lane / 16 * 8;
        unsigned at = (unsigned)__cvta_generic_to_shared(&tiles[0][row][column]), a[4], b[4];
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(at), "l"(x + row * 16 + column) : "memory");
        asm volatile("cp.async.cg.shared.global [%0+512], [%1], %2, %3;\n"
                     :: "r"(at), "l"(y + row * 16 + column), "n"(16), "r"(row < 15 ? 16 : 0));
        asm volatile("cp.async.commit_group;");
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(at));
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(at + 512));
        for (int half = 0; half < 2; ++half) {
            float d[4] = {1, 1, 1, 1};
            asm("mma.sync.aligned.m16n8k16.row.col.f32.TYPE.TYPE.f32 "
                "{%0,%1,%2,%3}, {%6,%7,%8,%9}, {%4,%5}, {%0,%1,%2,%3};"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                : "r"(b[2 * half]), "r"(b[2 * half + 1]), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
            for (int i = 0; i < 4; ++i) out[(lane / 4 + i / 2 * 8) * 16 + half * 8 + lane % 4 * 2 + i % 2] = d[i];
        }""".replace("TYPE", name)
    x, y = random(2, 16, 16).astype(dtype)
    out = upload(random(16, 16))
    launch(kernel("const short *x, const short *y, float *out", body), upload(x), upload(y[:15]), out)
    expected = x[:, :15].astype(np.float64) @ y[:15].astype(np.float64) + 1
    np.testing.assert_allclose(download(out, (16, 16)), expected, rtol=1e-6)


def test_an_asynchronous_copy_arrives_at_its_own_wait():
    body = """
        __shared__ __align__(16) float tile[8];
        for (int i = 0; i < 8; i += 4) {
            unsigned at = (unsigned)__cvta_generic_to_shared(tile + i);
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(at), "l"(x + i));
            asm volatile("cp.async.commit_group;");
        }
        asm volatile("cp.async.wait_group %0;" :: "n"(1));
        for (int i = 0; i < 8; ++i) x[i] = tile[i];"""
    x = upload(random(8))
    launch(kernel("float *x", body), x, block=(1, 1, 1))
    np.testing.assert_array_equal(download(x, 8), [*random(8)[:4], *[np.nan] * 4])


def test_conversions_round_to_nearest_even():
    body = """
        int i = blockIdx.x * 256 + threadIdx.x;
        unsigned short half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x[i]));
        asm("cvt.f32.f16 %0, %1;" : "=f"(out[4 * i]) : "h"(half));
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(((unsigned *)out)[4 * i + 1]) : "f"(0.f), "f"(x[i]));
        asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(((unsigned *)out)[4 * i + 2]) : "f"(x[i]));
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(out[4 * i + 3]) : "f"(x[i]));"""
    x = (np.arange(1 << 20, dtype=np.uint32) << 12).view(np.float32)  # every tie of both formats
    x = np.where(np.isnan(x), np.float32(1), x)
    out = make("cuMemAlloc_v2", 4 * x.nbytes)
    launch(kernel("const float *x, float *out", body), upload(x), out, grid=(4096, 1, 1), block=(256, 1, 1))
    widened, pair, brain, power = download(out, (x.size, 4)).T
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(widened, x.astype(np.float16))
        np.testing.assert_array_equal(pair.view(np.uint32), x.astype(np.float16).view(np.uint16))
        np.testing.assert_array_equal(brain, x.astype(ml_dtypes.bfloat16).astype(np.float32))
        np.testing.assert_allclose(power, np.where(x < -126, 0, np.exp2(x)), rtol=1e-6)


def test_local_arrays_constant_tables_and_arithmetic():
    body = """
        float local[4] = {sqrtf(x[0]), fmaf(x[0], 2, 1), rintf(2.5f), (float)floor(fabs(-1.5))};
        f32x4 result;
        for (int i = 0; i < 4; ++i) result.lane[i] = local[3 - i] * table[i] + __umulhi(1u << 31, 4);
        *(f32x4 *)x = result;"""
    x = upload(np.full(4, 9, np.float32))
    launch(kernel("float *x", body, VECTOR + "static __device__ const int table[] = {1, 2, 3, 4};"), x, block=(1, 1, 1))
    np.testing.assert_array_equal(download(x, 4), [3, 6, 59, 14])


FAULTS = {
    "past the end": ("((char *)x)[4 * 33] = 0;", ILLEGAL_ADDRESS, "write of 1 bytes"),
    "before the start": ("x[0] = x[-1];", ILLEGAL_ADDRESS, "outside every live allocation"),
    "vector over the end": ("((f32x4 *)x)[0] = ((f32x4 *)x)[8];", ILLEGAL_ADDRESS, "read of 16 bytes"),
    "misaligned vector": ("((f32x4 *)x)[4] = *(f32x4 *)(x + 2);", MISALIGNED_ADDRESS, "8 past a multiple of 16"),
    "vector argument": ("x[0] = first(((f32x4 *)x)[8]);", ILLEGAL_ADDRESS, "read of 16 bytes"),
    "vector result": ("((f32x4 *)x)[8] = splat(1);", ILLEGAL_ADDRESS, "write of 16 bytes"),
    "misaligned argument": ("x[0] = first(*(f32x4 *)(x + 1));", MISALIGNED_ADDRESS, "4 past a multiple of 16"),
    "misaligned result": ("*(f32x4 *)(x + 1) = splat(1);", MISALIGNED_ADDRESS, "4 past a multiple of 16"),
    "misaligned literal": ("*(f32x4 *)(x + 1) = {{1, 2, x[0], 4}};", MISALIGNED_ADDRESS, "4 past a multiple of 16"),
    "misaligned scalar": ("*(int *)((char *)x + 2) = 0;", MISALIGNED_ADDRESS, "2 past a multiple of 4"),
    "static shared": ("__shared__ float s[31]; s[threadIdx.x] = 0;", ILLEGAL_ADDRESS, "shared address"),
    "dynamic shared": ("extern __shared__ float s[]; s[0] = 0;", ILLEGAL_ADDRESS, "shared address"),
    "two barriers": ("if (threadIdx.x) __syncthreads();\nelse __syncthreads();", LAUNCH_FAILED, "some wait on line"),
    "half a warp": ("if (threadIdx.x < 16) __syncwarp();\n__syncthreads();", LAUNCH_FAILED, "all live lanes"),
    "exited lane": ("if (threadIdx.x) x[0] = __shfl_sync(~0u, 1, 0);", LAUNCH_FAILED, "reads lane 0, which has exited"),
    "division": ("x[0] = 1 / threadIdx.x;", LAUNCH_FAILED, "division by zero"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_reported_and_sticky(name, refused):
    body, code, reason = FAULTS[name]
    launch(kernel("float *x", body, VECTOR), upload(random(33)))
    refused(code, reason, call, "cuStreamSynchronize", 0)
    refused(code, "has faulted", make, "cuMemAlloc_v2", 4)


def test_freed_memory_is_out_of_bounds(refused):
    x = upload(random(32))
    call("cuMemFree_v2", x)
    launch(kernel("float *x", "x[0] = 0;"), x)
    refused(ILLEGAL_ADDRESS, "outside every live allocation", call, "cuStreamSynchronize", 0)


def test_host_memory_is_out_of_bounds(refused):
    x = random(32)
    launch(kernel("float *x", "x[0] = 0;"), x.ctypes.data)
    refused(ILLEGAL_ADDRESS, "not device memory", call, "cuStreamSynchronize", 0)


def test_launch_limits(refused):
    function = kernel("", "__shared__ char s[1024]; s[0] = 0;")
    refused(INVALID_VALUE, "a grid of 0", launch, function, grid=(0, 1, 1))
    refused(INVALID_VALUE, "a grid of 1 x 65536", launch, function, grid=(1, 65536, 1))
    refused(INVALID_VALUE, "a block of 1 x 1 x 65", launch, function, block=(1, 1, 65))
    refused(INVALID_VALUE, "allows 256 threads", launch, function, block=(129, 2, 1))
    refused(INVALID_VALUE, "allows 48128 bytes", launch, function, shared=48 << 10)
    refused(INVALID_VALUE, "the device allows", call, "cuFuncSetAttribute", function, 8, 227 << 10)
    call("cuFuncSetAttribute", function, 8, 226 << 10)
    launch(function, shared=226 << 10)
    call("cuStreamSynchronize", 0)


def test_an_image_must_fit_the_device(refused, monkeypatch):
    image = compile_image('extern "C" __global__ void nothing() {}', "sm_80")
    refused(209, "for sm_80 and the device is sm_90", make, "cuModuleLoadData", image)
    monkeypatch.setenv("CUDA_STAND_IN_ARCH", "80")
    call("cuModuleUnload", make("cuModuleLoadData", image))


@pytest.mark.parametrize(
    ("body", "log"),
    [
        ('asm("lg2.approx.f32 %0, %0;" : "+f"(x[0]));', "line 3: error: unknown PTX instruction lg2"),
        ("int n = x[0]; float sized_at_run_time[n]; x[0] = sized_at_run_time[0];", "NVRTC with"),
        ("x[0] = sinf(x[0]);", r"test.cu:3:.*sinf"),
    ],
)
def test_compile_errors_have_a_log(body, log):
    with pytest.raises(CallError, match=log):
        kernel("float *x", body)
