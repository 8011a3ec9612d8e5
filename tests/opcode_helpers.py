"""A module of kernel IR that uses every opcode, and a C program that runs it once."""

import numpy as np

from zimt.kernel import conversions, elementwise, math
from zimt.kernel.builder import Cell, FunctionBuilder
from zimt.kernel.ir import BYTES, INDEX, Module, Type
from zimt.shapes import dtypes

ROW_BYTES = 512  # 64 lanes of the widest dtype
NUMBERS = sorted(dtypes.NUMBERS - dtypes.HALVES, key=str)

DRIVER = """
#include <stdio.h>
#include <stdlib.h>

void apply(unsigned char *in, unsigned char *out);

int main(int count, char **sizes) {
    if (count != 3) return 1;
    size_t in_size = atol(sizes[1]), out_size = atol(sizes[2]);
    unsigned char *in = malloc(in_size);
    void *out;
    if (fread(in, 1, in_size, stdin) != in_size || posix_memalign(&out, 64, out_size)) return 1;
    for (size_t at = 0; at < out_size; at++) ((unsigned char *)out)[at] = 0x55;
    apply(in, out);
    fwrite(out, 1, out_size, stdout);
    free(in);
    free(out);
}
"""


def operand_rows(rng, dtype):
    """Two rows of any values, with the awkward ones among them, and one of values that every dtype holds."""
    count = ROW_BYTES // dtype.itemsize
    if dtype.kind == "f":
        usual, awkward = rng.normal(0, 30, (2, count)), [0.0, -0.0, 2.5, np.inf, -np.inf, np.nan, 1e-40, 1e30]
    else:
        usual = np.frombuffer(rng.bytes(2 * ROW_BYTES), dtype).reshape(2, count)
        awkward = [0, 1, 5, np.iinfo(dtype).min, np.iinfo(dtype).max]
    edges = rng.choice(np.array(awkward, dtype), usual.shape)
    rows = np.where(rng.random(usual.shape) < 0.3, edges, usual.astype(dtype))
    return rows.tobytes() + rng.uniform(0, 100, count).astype(dtype).tobytes()


class Sampler:
    """`apply(in, out)` writes a row for each of `labels`. `cases` are pairs of a dtype and a number of lanes."""

    def __init__(self, target, cases):
        rng = np.random.default_rng(0)
        self.module, self.labels = Module(), []
        self.input = b"\0" + b"".join(operand_rows(rng, dtype) for dtype, _ in cases)
        entry = FunctionBuilder(self.module, target, "apply", [BYTES, BYTES])
        entry.function.exported, entry.function.hot = True, False
        for number, (dtype, lanes) in enumerate(cases):
            self.b = FunctionBuilder(self.module, target, f"case{number}", [BYTES, BYTES, INDEX, INDEX])
            self.case(dtype, lanes)
            arguments = entry.params[0] + (1 + 3 * number * ROW_BYTES), entry.params[1], *map(entry.index, (3, 0))
            entry.statement("call_pointer", entry.address(self.b.function), *arguments)

    def row(self, label, dtype):
        self.labels.append(f"{label} of {self.type}")
        return (self.b.params[1] + (len(self.labels) - 1) * ROW_BYTES).bitcast(dtype)

    def put(self, label, value):
        if value.dtype.kind == "f":  # a NaN's sign and payload are the compiler's choice
            value = value.eq(value).select(value, np.nan)
        value = value.to(conversions.memory_dtype(value.dtype))
        self.b.store(self.row(label, value.dtype), value)

    def case(self, dtype, lanes):
        self.type, (source, _, self.three, _) = Type(dtype, lanes), self.b.params
        x, y, small = (self.b.load((source + at * ROW_BYTES).bitcast(dtype), lanes) for at in range(3))
        self.arithmetic(x, y, small)
        self.casts(x, small)
        self.control(x, y)
        self.memory(source.bitcast(dtype), x, y, small)
        if lanes > 1:
            self.across_lanes(x, y)

    def arithmetic(self, x, y, small):
        is_float = x.dtype.kind == "f"
        binary = ["add", "sub", "mul", "div", "min", "max", "eq", "ne", "lt", "le"]
        for name in binary + ([] if is_float else ["rem", "and", "or", "xor"]):
            self.put(name, elementwise.apply(name, x, y))
        for name in ["neg", "abs"] + (["sqrt", "floor", "ceil", "trunc", "round"] if is_float else []):
            self.put(name, elementwise.apply(name, x))
        if is_float:
            self.put("fma", x.fma(y, small).fma(self.three.to(x.dtype), x * y))
            self.put("a product that is rounded", x * small + y)
            for name in "exp", "log", "erf", "sin":
                self.put(name, math.FUNCTIONS[name](x))
        else:
            for name in "shl", "shr":
                self.put(name, elementwise.apply(name, x, small))
            self.put("constants", (x * np.iinfo(x.dtype).max) ^ np.iinfo(x.dtype).min)
            self.put("tautologies", x.eq(x) & (x >= np.iinfo(x.dtype).min))

    def casts(self, x, small):
        for dtype in NUMBERS:
            exact = small if x.dtype.kind == "f" and dtype.kind != "f" else x
            self.put(f"a cast to {dtype}", conversions.cast(exact, x.dtype, dtype))
        for dtype in dtypes.u8, dtypes.i16, dtypes.f32, dtypes.f64:
            other = small.to(dtype)
            self.put(f"a mask for {dtype}", ((x < small) ^ (other < 50)).select(other, 7))
        if x.dtype.kind == "f":
            self.put("a cast out of range", x.to(dtypes.i32) * x.eq(small).to(dtypes.i32))
            half = conversions.cast(x.eq(x).select(x, 1), x.dtype, dtypes.f16)
            self.put("float16", conversions.cast(half, dtypes.f16, dtypes.f32))

    def control(self, x, y):
        b = self.b
        first, second, seen, unread = Cell(x), Cell(y), Cell(x < y), Cell(x)
        with b.loop(0, self.three, carry=[first, second, seen, unread]) as step:
            first.value, second.value, unread.value = second.value + x, first.value, unread.value * y
            with b.when(step.eq(1), [seen]):
                seen.value = (first.value < x).select(~seen.value, x.eq(y)) | step.eq(7)
        going = Cell(seen.value.any())
        with b.loop_while(going, [first]):
            first.value, going.value = first.value - y, b.constant(False, going.value.type)
        self.put("carried values", seen.value.select(first.value, second.value))
        self.put("a branch", b.branch(self.three > 2, lambda: [(self.three < 2).select(x, y)], lambda: [x * y])[0])
        with b.when(self.three < 0):
            b.statement("return")

    def memory(self, source, x, y, small):
        b, dtype, lanes = self.b, x.dtype, x.lanes
        b.prefetch(b.null() + self.three)
        self.put("an address", b.pure("address_bits", INDEX, b.null() + -self.three))
        self.put("a table", b.load(b.table([1, 2, 3, 4], dtype) + self.three))
        kept = b.local(dtype, lanes)
        b.store(kept, x)
        self.put("a local", b.load(kept + (lanes - 1)))
        b.store(self.row("a streaming store", dtype), small, streaming=True)
        b.statement("fence")
        if lanes > 1:
            offsets, few = small.to(dtypes.i64) & 63, b.first_lanes(self.three, lanes)
            self.put("a load up to the edge", b.load(kept + max(lanes - 3, 0), lanes, few))
            for mask in None, x < y:
                self.put("a load", b.load(source, lanes, mask))
                self.put("a gather", b.gather(source, offsets, mask))
                b.store(self.row("a store", dtype), small, mask)
                b.scatter(self.row("a scatter", dtype), offsets, small, mask)

    def across_lanes(self, x, y):
        b, lanes = self.b, x.lanes
        picks = np.random.default_rng(lanes).integers(0, 2 * lanes, lanes).tolist()
        self.put("a shuffle", b.shuffle(x, y, picks))
        self.put("a shuffle of masks", b.shuffle(x < y, x.eq(y), picks))
        self.put("a reduction", b.reduce_lanes(x, type(x).at_least) + y)
        self.put("a reduction of a mask", b.reduce_lanes(x < y, type(x).__xor__))
        self.put("a negated mask", (~(x < y)).any())
        self.put("mask bits", b.pure("mask_bits", Type(dtypes.u64), x < y))
