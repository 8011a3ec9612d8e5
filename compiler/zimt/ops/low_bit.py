"""Weights of a few bits each, packed in bytes and scaled by the block. They stay packed in memory."""

import numpy as np

from zimt.errors import ShapeError
from zimt.graph import Kind, Operand, Primitive, Sample, Value, constraints, emit, primitive
from zimt.kernel import expr
from zimt.kernel.expr import Expr
from zimt.ops import elementwise as e
from zimt.ops.control import cond
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.sources import constant, constant_array
from zimt.ops.splices import pad, stack
from zimt.ops.views import move_axes, narrow, reshape
from zimt.shapes import Shape, TensorType, dtypes, product
from zimt.shapes.dtypes import Array


@primitive(Kind.SPLICE)
class Decode(Primitive):
    """[blocks, bytes, columns] as [blocks, bytes, fields, columns] of `(field - zero) * scale`, lowest field first.

    The zeros and scales are [blocks, columns]. It is never folded or stored: each reader decodes what it needs.
    """

    bits: int
    folds = False
    samples = (
        Sample("u8[2, 3, n]", "f32[2, n]", "f32[2, n]", bits=4),
        Sample("u8[n, 2, 19]", "u8[n, 19]", "f16[n, 19]", bits=2),
    )

    def infer(self, packed: TensorType, zeros: TensorType, scales: TensorType) -> TensorType:
        if packed.dtype != dtypes.u8 or packed.rank != 3 or self.bits not in (1, 2, 4, 8):
            raise ShapeError("the packed weights must be three axes of bytes, in fields of 1, 2, 4 or 8 bits")
        blocks, width, columns = packed.shape
        e.require_same_shape(packed.with_shape([blocks, columns]), zeros, scales)
        return TensorType(dtypes.f32, (blocks, width, 8 // self.bits, columns))

    def reference(self, packed: Array, zeros: Array, scales: Array) -> Array:
        fields = packed[:, :, None] >> np.arange(0, 8, self.bits)[:, None] & (1 << self.bits) - 1
        zeros, scales = (x.astype(np.float32)[:, None, None] for x in (zeros, scales))
        return np.asarray((fields.astype(np.float32) - zeros) * scales)

    def element(self, index: Shape, packed: Operand, zeros: Operand, scales: Operand) -> Expr:
        block, byte, position, column = index
        field = expr.cast(packed[block, byte, column], dtypes.i32)
        if self.bits < 8:
            field = expr.apply("shr", dtypes.i32, field, expr.cast(expr.index(position * self.bits), dtypes.i32))
            field = expr.apply("and", dtypes.i32, field, expr.constant((1 << self.bits) - 1, dtypes.i32))
        field, zero, scale = (expr.cast(x, dtypes.f32) for x in (field, zeros[block, column], scales[block, column]))
        return expr.apply("mul", dtypes.f32, expr.apply("sub", dtypes.f32, field, zero), scale)


def bit_fields(packed: Value, bits: int) -> list[Value]:
    """The fields of each byte, from the lowest."""
    return [e.bit_and(e.shift_right(packed, shift), (1 << bits) - 1) for shift in range(0, 8, bits)]


def unpacked(packed: Value, bits: int) -> Value:
    """The fields of the last axis, in order."""
    return reshape(stack(bit_fields(packed, bits), -1), [*packed.shape[:-1], packed.shape[-1] * (8 // bits)])


def low_bit_matmul(x: Value, packed: Value, bits: int, zeros: Value | int, scales: Value) -> Value:
    """In float32. The matrix is [columns, blocks, bytes], and its zeros and scales are [columns, blocks]."""
    (*batch, depth), (columns, blocks, width), fields = x.shape, packed.shape, 8 // bits
    rows, whole = reshape(e.cast(x, dtypes.f32), [product(batch), depth]), blocks * width * fields
    constraints().require(depth, "<=", whole, "the contracted sizes differ")
    packed, scales = _columns_last(packed), _columns_last(scales)
    zeros = _columns_last(zeros) if isinstance(zeros, Value) else zeros

    def decoded() -> Value:
        spread = zeros if isinstance(zeros, Value) else e.full(scales.shape, zeros, dtypes.f32)
        return emit(Decode(bits), packed, spread, scales)

    def by_sums() -> list[Value]:
        """One row does not repay staging the matrix."""
        factors = reshape(pad(rows, [(0, 0), (0, whole - depth)]), [rows.shape[0], blocks, width, fields, 1])
        return [reduce("add", reduce("add", e.mul(factors, decoded()), [3]), [1, 2])]

    def by_tiles() -> list[Value]:
        return [matmul(rows, narrow(reshape(decoded(), [whole, columns]), 0, 0, depth))]

    (result,) = cond(e.less_equal(e.scalar(rows.shape[0], dtypes.i64), 1), by_sums, by_tiles)
    return reshape(result, [*batch, columns])


def _columns_last(x: Value) -> Value:
    """So that a vector shares one activation and one shift."""
    moved = move_axes(x, [0], [-1])
    array = constant_array(moved)
    return moved if array is None else constant(np.ascontiguousarray(array))
