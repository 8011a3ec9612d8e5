// D = epilogue(alpha * op(A) * op(B) + beta * C), for arguments that have been checked.
#pragma once

#include "cublaslt/descriptors.h"

namespace stand_in {

struct Matrix : Layout {
    uint64_t address = 0;

    size_t element_bytes() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
    bool is_row_major() const { return order == CUBLASLT_ORDER_ROW; }
    uint64_t line_length() const { return is_row_major() ? columns : rows; }
    uint64_t line_count() const { return is_row_major() ? rows : columns; }

    // From the first element to the last.
    size_t span_bytes() const {
        return ((batches - 1) * batch_stride + (line_count() - 1) * leading + line_length()) * element_bytes();
    }

    // The same memory, read the other way.
    Matrix transposed() const {
        Matrix other = *this;
        std::swap(other.rows, other.columns);
        other.order = is_row_major() ? CUBLASLT_ORDER_COL : CUBLASLT_ORDER_ROW;
        return other;
    }
};

struct Product {
    Operation operation;
    Matrix a, b, c, d;  // A and B as they are multiplied, after any transposition
    double alpha = 1, beta = 0;

    Matrix bias() const { return {{d.type, d.rows, 1, int64_t(d.rows)}, operation.bias}; }
    void compute() const;
};

}  // namespace stand_in
