"""Products. A row-major array is given to cuBLASLt as the column-major matrix that is its transpose."""

import ml_dtypes
import numpy as np
import pytest

from cuda_stand_in import statistics
from cuda_stand_in.calls import call, download, end_capture, make, upload

TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
COMPUTE_32F, COMPUTE_64F, COMPUTE_TF32 = 68, 70, 77
TRANSA, EPILOGUE, BIAS_POINTER, RELU_BIAS = 3, 7, 8, 6
LEADING, BATCH_COUNT, BATCH_OFFSET = 4, 5, 6
MAX_WORKSPACE, MIN_ALIGNMENT_A = 1, 5
INVALID_VALUE, NOT_SUPPORTED = 7, 15


def set_attribute(kind, descriptor, attribute, value):
    call(f"cublasLt{kind}SetAttribute", descriptor, attribute, np.array(value), value.nbytes)


def layout_of(array):
    batches, columns, rows = array.shape
    layout = make("cublasLtMatrixLayoutCreate", TYPES[array.dtype.name], rows, columns, rows)
    set_attribute("MatrixLayout", layout, BATCH_COUNT, np.int32(batches))
    set_attribute("MatrixLayout", layout, BATCH_OFFSET, np.int64(rows * columns))
    return layout


class Product:
    """`x @ w.T` over a batch, whose descriptors and pointers a test may change before it runs."""

    def __init__(self, dtype=np.float32, output=np.float32, compute=COMPUTE_32F, depth=300):
        generator = np.random.default_rng(0)
        x, w = (generator.standard_normal((2, rows, depth)).astype(dtype) for rows in (7, 13))
        self.exact = x.astype(np.float64) @ w.astype(np.float64).mT
        self.start = np.ones(self.exact.shape, output)
        self.scale = np.dtype(np.float64 if compute == COMPUTE_64F else np.float32)
        self.handle, self.preference = make("cublasLtCreate"), make("cublasLtMatmulPreferenceCreate")
        self.operation = make("cublasLtMatmulDescCreate", compute, TYPES[self.scale.name])
        set_attribute("MatmulDesc", self.operation, TRANSA, np.int32(1))
        self.layouts = [layout_of(array) for array in (w, x, self.start, self.start)]
        self.a, self.b, self.d = upload(w), upload(x), upload(self.start)

    def queue(self, alpha=1, beta=0, workspace=(0, 0), stream=0):
        found, (a, b, c, d) = np.zeros(12, np.int64), self.layouts
        problem = self.handle, self.operation
        call("cublasLtMatmulAlgoGetHeuristic", *problem, a, b, c, d, self.preference, 1, found, np.zeros(1, np.int32))
        alpha, beta = np.array(alpha, self.scale), np.array(beta, self.scale)
        operands = alpha, self.a, a, self.b, b, beta, self.d, c, self.d, d
        call("cublasLtMatmul", *problem, *operands, found, *workspace, stream)

    def result(self):
        return download(self.d, self.start.shape, self.start.dtype).astype(np.float64)


@pytest.mark.parametrize(
    ("dtype", "output", "compute", "tolerance"),
    [
        (np.float64, np.float64, COMPUTE_64F, 1e-12),
        (np.float32, np.float32, COMPUTE_32F, 1e-4),
        (np.float16, np.float16, COMPUTE_32F, 1e-3),
        (np.float16, np.float32, COMPUTE_32F, 1e-4),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, COMPUTE_32F, 1e-2),
    ],
)
def test_products_match_numpy(dtype, output, compute, tolerance):
    product = Product(dtype, output, compute)
    product.queue(alpha=2, beta=3)
    np.testing.assert_allclose(product.result(), 2 * product.exact + 3, rtol=tolerance, atol=tolerance)


def test_tf32_rounds_its_inputs():
    product, before = Product(compute=COMPUTE_TF32), statistics()
    product.queue()
    assert 1e-3 < np.abs(product.result() - product.exact).max() < 1e-1
    assert (statistics() - before).matmuls == {"32F_FAST_TF32": 1}


def test_bias_and_relu_in_a_graph():
    product, bias, stream = Product(), np.arange(13, dtype=np.float32), make("cuStreamCreate", 1)
    set_attribute("MatmulDesc", product.operation, EPILOGUE, np.uint32(RELU_BIAS))
    set_attribute("MatmulDesc", product.operation, BIAS_POINTER, np.uint64(upload(bias)))
    call("cuStreamBeginCapture_v2", stream, 0)
    product.queue(stream=stream)
    executable = make("cuGraphInstantiateWithFlags", end_capture(stream), 0)
    np.testing.assert_array_equal(product.result(), product.start)
    call("cuGraphLaunch", executable, 0)
    np.testing.assert_allclose(product.result(), np.maximum(product.exact + bias, 0), atol=1e-4)


def test_descriptors_are_checked(refused):
    refused(NOT_SUPPORTED, "no kernel has", Product(np.float32, np.float16).queue)
    product = Product()
    refused(INVALID_VALUE, "takes 4 bytes", set_attribute, "MatmulDesc", product.operation, TRANSA, np.int64(1))
    set_attribute("MatmulDesc", product.operation, TRANSA, np.int32(0))
    refused(INVALID_VALUE, "300 x 13 times 300 x 7", product.queue)
    set_attribute("MatrixLayout", product.layouts[0], LEADING, np.int64(299))
    refused(INVALID_VALUE, "leading dimension of A", product.queue)


def test_pointers_keep_to_what_the_heuristic_was_told(refused):
    product = Product()
    product.a += 4
    refused(INVALID_VALUE, "A is not inside", product.queue)
    product.a = upload(np.zeros(2 * 13 * 300 + 1, np.float32)) + 4
    refused(NOT_SUPPORTED, "A is not aligned to the 256 bytes", product.queue)
    set_attribute("MatmulPreference", product.preference, MIN_ALIGNMENT_A, np.uint32(4))
    product.queue()
    assert not product.result().any()


def test_the_workspace_is_checked(refused):
    product, workspace = Product(depth=512), make("cuMemAlloc_v2", 2048)
    set_attribute("MatmulPreference", product.preference, MAX_WORKSPACE, np.uint64(1024))
    refused(INVALID_VALUE, "needs 1024 bytes", product.queue)
    refused(INVALID_VALUE, "not 256-byte aligned", product.queue, workspace=(workspace + 16, 1024))
    product.queue(workspace=(workspace, 1024))
    np.testing.assert_allclose(product.result(), product.exact, atol=1e-4)
