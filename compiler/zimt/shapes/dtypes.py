"""Element types. They are NumPy's own dtypes, with bfloat16 from ml_dtypes."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from zimt.errors import UnsupportedError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = npt.NDArray[Any]

boolean: DType = np.dtype(np.bool_)
i8, i16, i32, i64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
u8, u16, u32, u64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
f16, f32, f64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
bf16: DType = np.dtype(ml_dtypes.bfloat16)

INTEGERS: frozenset[DType] = frozenset({i8, i16, i32, i64, u8, u16, u32, u64})
HALVES: frozenset[DType] = frozenset({f16, bf16})
FLOATS: frozenset[DType] = HALVES | {f32, f64}
NUMBERS = INTEGERS | FLOATS
BITS = INTEGERS | {boolean}
ALL = NUMBERS | {boolean}

NAMES: dict[DType, str] = {boolean: "bool", bf16: "bf16"} | {
    dtype: f"{dtype.kind}{8 * dtype.itemsize}" for dtype in (i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64)
}


def as_dtype(spec: npt.DTypeLike) -> DType:
    """The native-endian dtype for anything that NumPy takes as one."""
    dtype = np.dtype(spec)
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native not in ALL:
        raise UnsupportedError(f"dtype {dtype} is not supported; use bool, an integer or a 16- to 64-bit float")
    return native


def accumulator(dtype: DType) -> DType:
    """The dtype that arithmetic on `dtype` runs in."""
    return f32 if dtype in HALVES else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The least and the greatest value."""
    if dtype in INTEGERS:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == boolean else (-np.inf, np.inf)
