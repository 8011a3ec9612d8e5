#include "cublaslt/product.h"

#include <vector>

#include "device/memory.h"
#include "device/numbers.h"

namespace stand_in {
namespace {

// A matrix whose allocation is live now that the stream has got to it.
class Elements {
  public:
    explicit Elements(const Matrix &matrix)
        : matrix(matrix), storage(global_storage(matrix.address, matrix.span_bytes(), "matmul access")) {}

    double load(size_t batch, size_t row, size_t column) const {
        size_t i = index(batch, row, column);
        switch (matrix.type) {
        case CUDA_R_64F: return as<double>()[i];
        case CUDA_R_32F: return as<float>()[i];
        case CUDA_R_16F: return from_f16(as<uint16_t>()[i]);
        default: return from_bf16(as<uint16_t>()[i]);
        }
    }

    void store(size_t batch, size_t row, size_t column, double value) const {
        size_t i = index(batch, row, column);
        switch (matrix.type) {
        case CUDA_R_64F: as<double>()[i] = value; break;
        case CUDA_R_32F: as<float>()[i] = value; break;
        case CUDA_R_16F: as<uint16_t>()[i] = to_f16(value); break;
        default: as<uint16_t>()[i] = to_bf16(value);
        }
    }

  private:
    Matrix matrix;
    char *storage;

    template <class T> T *as() const { return reinterpret_cast<T *>(storage); }

    size_t index(size_t batch, size_t row, size_t column) const {
        if (matrix.is_row_major()) std::swap(row, column);
        return batch * matrix.batch_stride + column * matrix.leading + row;
    }
};

constexpr size_t tile_rows = 8, tile_columns = 4;

// Strips of `width` rows, each stored column by column and padded with zeros.
template <class T> std::vector<T> pack(const Matrix &matrix, size_t batch, size_t width, bool as_tf32) {
    Elements elements(matrix);
    std::vector<T> strips((matrix.rows + width - 1) / width * width * matrix.columns);
    for (size_t first = 0; first < matrix.rows; first += width)
        for (size_t k = 0; k < matrix.columns; ++k)
            for (size_t i = 0; i < std::min(width, matrix.rows - first); ++i) {
                T value = elements.load(batch, first + i, k);
                strips[first * matrix.columns + k * width + i] = as_tf32 ? round_to_tf32(value) : value;
            }
    return strips;
}

// Long sums are made of short ones, as in the library's kernels, so their error grows about as slowly.
template <class T> void add_tile(const T *a, const T *b, size_t depth, T (&sums)[tile_columns][tile_rows]) {
    typedef T Column __attribute__((vector_size(16), aligned(sizeof(T))));
    constexpr size_t run = 256, lanes = sizeof(Column) / sizeof(T), vectors = tile_rows / lanes;
    for (size_t first = 0; first < depth; first += run) {
        Column partial[tile_columns * vectors] = {};
        for (size_t k = first; k < std::min(depth, first + run); ++k) {
            auto column = reinterpret_cast<const Column *>(a + k * tile_rows);
#pragma GCC unroll 16
            for (size_t i = 0; i < tile_columns * vectors; ++i)
                partial[i] += column[i % vectors] * b[k * tile_columns + i / vectors];
        }
        for (size_t i = 0; i < tile_columns * tile_rows; ++i)
            sums[i / tile_rows][i % tile_rows] += partial[i / lanes][i % lanes];
    }
}

template <class T> void compute_in(const Product &product) {
    const auto &[operation, a, b, c, d, alpha, beta] = product;
    bool as_tf32 = operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
    Elements result(d), addend(beta != 0 ? c : d), bias(operation.has_bias() ? product.bias() : d);
    auto finish = [&](size_t batch, size_t row, size_t column, T sum) {
        T value = T(product.alpha) * sum;
        if (product.beta != 0) value += T(product.beta) * T(addend.load(batch, row, column));
        if (product.operation.has_bias()) value += T(bias.load(0, row, 0));
        // Nothing is promised of a NaN here, so it gets the answer that hides it.
        result.store(batch, row, column, product.operation.has_relu() && !(value > 0) ? 0 : value);
    };
    for (int batch = 0; batch < d.batches; ++batch) {
        auto left = pack<T>(a, batch, tile_rows, as_tf32);
        auto right = pack<T>(b.transposed(), batch, tile_columns, as_tf32);
        for (size_t row = 0; row < d.rows; row += tile_rows)
            for (size_t column = 0; column < d.columns; column += tile_columns) {
                T sums[tile_columns][tile_rows] = {};
                add_tile(&left[row * a.columns], &right[column * a.columns], a.columns, sums);
                for (size_t j = 0; j < std::min(tile_columns, d.columns - column); ++j)
                    for (size_t i = 0; i < std::min(tile_rows, d.rows - row); ++i)
                        finish(batch, row + i, column + j, sums[j][i]);
            }
    }
}

}  // namespace

void Product::compute() const {
    if (operation.compute_type == CUBLAS_COMPUTE_64F)
        compute_in<double>(*this);
    else
        compute_in<float>(*this);
}

}  // namespace stand_in
