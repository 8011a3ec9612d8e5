#include "device/instructions.h"

#include <cstring>

#include "device/memory.h"
#include "device/numbers.h"
#include "device/threads.h"

namespace stand_in {
namespace {

void widen_f16(Operand *operands, int) { operands[0].f = from_f16(operands[1].h); }
void narrow_to_f16(Operand *operands, int) { operands[0].h = to_f16(operands[1].f); }

// The first source goes to the upper half.
template <uint16_t narrow(float)> void narrow_pair(Operand *operands, int) {
    operands[0].r = uint32_t(narrow(operands[1].f)) << 16 | narrow(operands[2].f);
}

template <bool flushes_subnormals> void exp2(Operand *operands, int) {
    float power = std::exp2(operands[1].f);
    operands[0].f = flushes_subnormals && power < 0x1p-126f ? 0 : power;
}

// Fragments are made of 8x8 tiles. In each, a lane holds two neighbouring elements of one row.
unsigned row_of(unsigned lane) { return lane / 4; }
unsigned column_of(unsigned lane, unsigned element) { return lane % 4 * 2 + element; }

template <float widen(uint16_t)> void multiply_m16n8k16(const Lanes &lanes) {
    constexpr int first_d = 0, first_a = 4, first_b = 8, first_c = 10;
    double a[16][16], b[16][8], sums[16][8];
    for (unsigned lane = 0; lane < warp_size; ++lane) {
        const Operand *own = lanes[lane];
        for (unsigned element = 0; element < 2; ++element) {
            unsigned row = row_of(lane), column = column_of(lane, element);
            for (unsigned tile = 0; tile < 4; ++tile)  // down, then across
                a[tile % 2 * 8 + row][tile / 2 * 8 + column] = widen(own[first_a + tile].r >> 16 * element);
            for (unsigned tile = 0; tile < 2; ++tile) {
                b[tile * 8 + column][row] = widen(own[first_b + tile].r >> 16 * element);
                sums[tile * 8 + row][column] = own[first_c + 2 * tile + element].f;
            }
        }
    }
    for (int m = 0; m < 16; ++m)
        for (int k = 0; k < 16; ++k)
            for (int n = 0; n < 8; ++n) sums[m][n] += a[m][k] * b[k][n];
    for (unsigned lane = 0; lane < warp_size; ++lane)
        for (unsigned i = 0; i < 4; ++i)
            lanes[lane][first_d + i].f = sums[i / 2 * 8 + row_of(lane)][column_of(lane, i % 2)];
}

template <float widen(uint16_t)> void mma(Operand *operands, int line) {
    static constexpr WarpOperation operation{"mma", multiply_m16n8k16<widen>, true};
    meet_warp(operation, all_lanes, operands, line);
}

// Lanes 8 * t to 8 * t + 7 give the addresses of the rows of tile t.
template <unsigned tiles, bool transposed> void load_tiles(const Lanes &lanes) {
    for (unsigned tile = 0; tile < tiles; ++tile) {
        uint16_t rows[8][8];
        for (unsigned row = 0; row < 8; ++row)
            memcpy(rows[row], shared_storage(lanes[8 * tile + row][tiles].r, 16, 16, "ldmatrix"), 16);
        for (unsigned lane = 0; lane < warp_size; ++lane) {
            auto half = [&](unsigned element) -> uint32_t {
                unsigned row = row_of(lane), column = column_of(lane, element);
                return transposed ? rows[column][row] : rows[row][column];
            };
            lanes[lane][tile].r = half(1) << 16 | half(0);
        }
    }
}

template <unsigned tiles, bool transposed> void ldmatrix(Operand *operands, int line) {
    static constexpr WarpOperation operation{"ldmatrix", load_tiles<tiles, transposed>, true};
    meet_warp(operation, all_lanes, operands, line);
}

// Until the wait the destination holds neither the old data nor the new, as a reader could rely on neither.
template <bool has_source_size> void copy_async(Operand *operands, int line) {
    unsigned bytes = operands[2].r, source_bytes = has_source_size ? operands[3].r : bytes;
    if (bytes != 16 || source_bytes > bytes)
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "cp.async on line %d copies %u of %u bytes", line, source_bytes, bytes);
    auto source = reinterpret_cast<const char *>(operands[1].l);
    check_global(source, source_bytes, bytes, "cp.async read");
    AsyncCopies &copies = async_copies_of_this_thread();
    AsyncCopies::Copy copy{shared_storage(operands[0].r, bytes, bytes, "cp.async write"), {}, copies.committed_groups};
    std::copy_n(source, source_bytes, copy.data.begin());
    poison(copy.destination, bytes);
    copies.pending.push_back(copy);
}

void commit_group(Operand *, int) { ++async_copies_of_this_thread().committed_groups; }

void wait_group(Operand *operands, int) {
    AsyncCopies &copies = async_copies_of_this_thread();
    auto copy = copies.pending.begin();
    for (; copy != copies.pending.end() && copy->group + operands[0].r < copies.committed_groups; ++copy)
        memcpy(copy->destination, copy->data.data(), copy->data.size());
    copies.pending.erase(copies.pending.begin(), copy);
}

constexpr std::string_view mma_shape = "{F,F,F,F},{r,r,r,r},{r,r},{f,f,f,f}";

constexpr Instruction table[] = {
    {"cvt.f32.f16", "F,h", widen_f16},
    {"cvt.rn.f16.f32", "H,f", narrow_to_f16},
    {"cvt.rn.f16x2.f32", "R,f,f", narrow_pair<to_f16>},
    {"cvt.rn.bf16x2.f32", "R,f,f", narrow_pair<to_bf16>},
    {"ex2.approx.f32", "F,f", exp2<false>},
    {"ex2.approx.ftz.f32", "F,f", exp2<true>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", mma_shape, mma<from_f16>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", mma_shape, mma<from_bf16>},
    {"ldmatrix.sync.aligned.m8n8.x2.shared.b16", "{R,R},[r]", ldmatrix<2, false>},
    {"ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16", "{R,R},[r]", ldmatrix<2, true>},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", "{R,R,R,R},[r]", ldmatrix<4, false>},
    {"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16", "{R,R,R,R},[r]", ldmatrix<4, true>},
    {"cp.async.cg.shared.global", "[r],[l],n", copy_async<false>},
    {"cp.async.cg.shared.global", "[r],[l],n,r", copy_async<true>},
    {"cp.async.commit_group", "", commit_group},
    {"cp.async.wait_group", "n", wait_group},
};

}  // namespace

std::span<const Instruction> instructions() { return table; }

extern "C" void stand_in_instruction(int index, Operand *operands, int line) { table[index].execute(operands, line); }

}  // namespace stand_in
