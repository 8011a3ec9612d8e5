"""Sorting as every target does it: on integer keys that order as the elements do."""

import numpy as np

from zimt.kernel.expr import Expr
from zimt.kernel.ir import Val
from zimt.kernel.scope import Scope
from zimt.shapes import dtypes
from zimt.shapes.dtypes import DType
from zimt_runtime.signature import Check

_POSITION_BITS = 32

Items = list[Val]  # keys, and perhaps positions, which break ties


def ordered(a: Items, b: Items) -> tuple[Items, Items]:
    first = a[0] < b[0] if len(a) == 1 else (a[0] < b[0]) | (a[0].eq(b[0]) & (a[1] < b[1]))
    pairs = list(zip(a, b, strict=True))
    return [first.select(x, y) for x, y in pairs], [first.select(y, x) for x, y in pairs]


class Keys:
    """The `count` arrays of `dtype` that stand for a row while it is sorted."""

    def __init__(self, sort: Expr) -> None:
        self.sort, element = sort, sort.args[0]
        self.with_positions = sort.detail == "argsort"
        self.dtype = dtypes.i64 if self.with_positions else _key_dtype(element.dtype)
        # A narrow key has room below it for its position, which then needs no array of its own.
        self.packed = self.with_positions and element.dtype.itemsize < 8
        self.count = 1 + (self.with_positions and not self.packed)

    def check_length(self, host: Scope, length: Val) -> None:
        if self.packed:
            with host.b.when(length > 1 << _POSITION_BITS):
                texts = "argsort: a row has ", " elements, but the limit is ", ""
                host.call.fail(Check(texts, on_sizes=False), length, 1 << _POSITION_BITS)

    def items(self, x: Val, positions: Val) -> Items:
        key = _to_key(x + 0 if self.with_positions and x.dtype.kind == "f" else x).to(self.dtype)  # -0 ties with 0
        return [key << _POSITION_BITS | positions if self.packed else key, positions][: self.count]

    def result(self, last_item: Val) -> Val:
        if not self.with_positions:
            return _from_key(last_item, self.sort.dtype)
        return last_item & ((1 << _POSITION_BITS) - 1) if self.packed else last_item


def _key_dtype(dtype: DType) -> DType:
    return dtypes.i64 if dtype.itemsize == 8 else dtypes.i32


def _flip_negatives(bits: Val) -> Val:
    """Orders floats' bits as integers, and undoes that."""
    return (bits < 0).select(bits ^ np.iinfo(bits.dtype).max, bits)


def _to_key(x: Val) -> Val:
    key = _key_dtype(x.dtype)
    if x.dtype.kind == "f":
        return x.ne(x).select(np.iinfo(key).max, _flip_negatives(x.bitcast(key)))
    return x.bitcast(key) ^ np.iinfo(key).min if x.dtype in (dtypes.u32, dtypes.u64) else x.to(key)


def _from_key(key: Val, dtype: DType) -> Val:
    if dtype.kind == "f":
        return _flip_negatives(key).bitcast(dtype)
    return (key ^ np.iinfo(key.dtype).min).bitcast(dtype) if dtype in (dtypes.u32, dtypes.u64) else key.to(dtype)
