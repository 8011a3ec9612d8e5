"""Casts in kernel IR. Half precision lives in registers as its 16 bits, and bool in memory as a byte."""

from zimt.kernel.ir import Type, Val
from zimt.shapes.dtypes import HALVES, DType, bf16, boolean, f16, f32, f64, i32, u8, u16, u32

_HALF_SCALE = 2.0**112  # between the exponent biases of float16 and float32


def register_dtype(dtype: DType) -> DType:
    return u16 if dtype in HALVES else dtype


def memory_dtype(dtype: DType) -> DType:
    return u8 if dtype == boolean else register_dtype(dtype)


def cast(x: Val, source: DType, result: DType) -> Val:
    if source in HALVES:
        x = (x.to(u32) << 16).bitcast(f32) if source == bf16 else _from_f16(x)
    if result == bf16:
        return _to_bf16(x.to(f32))
    if result == f16:
        return _to_f16(_rounded_to_odd(x) if x.dtype == f64 else x.to(f32))
    if x.dtype.kind == "f" and result.kind in "iu" and result.itemsize < 4:
        return x.to(i32).to(result)  # wraps, as NumPy does
    return x.to(result)


def _to_bf16(x: Val) -> Val:
    """By integer arithmetic: some CPUs' own instruction flushes subnormals."""
    bits = x.bitcast(u32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return (x.ne(x).select(bits | 0x400000, rounded) >> 16).to(u16)


def _rounded_to_odd(x: Val) -> Val:
    """To float32 such that rounding once more gives what rounding the float64 directly would."""
    nearest = x.to(f32)
    back = nearest.to(f64)
    truncated = nearest.bitcast(u32) - (back.unary("abs") > x.unary("abs")).to(u32)
    return (truncated | back.ne(x).to(u32)).bitcast(f32)


def _from_f16(half: Val) -> Val:
    if half.builder.target.converts_halves:
        return half.builder.pure("from_half", Type(f32, half.lanes), half)
    bits = half.to(u32)
    shifted = (bits & 0x7FFF) << 13
    finite = (shifted.bitcast(f32) * _HALF_SCALE).bitcast(u32)
    return ((shifted >= 0x7C00 << 13).select(shifted | 0x7F800000, finite) | (bits & 0x8000) << 16).bitcast(f32)


def _to_f16(x: Val) -> Val:
    if x.builder.target.converts_halves:
        return x.builder.pure("to_half", Type(u16, x.lanes), x)
    size = x.unary("abs")
    bits = size.bitcast(u32)
    normal = (bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13
    subnormal = (size + 0.5).bitcast(u32) - 0x3F000000  # the sum's last bit is worth the least float16
    magnitude = x.ne(x).select(0x7E00, (size < 2.0**-14).select(subnormal, normal.at_most(0x7C00)))
    return (magnitude | (x.bitcast(u32) >> 16) & 0x8000).to(u16)
