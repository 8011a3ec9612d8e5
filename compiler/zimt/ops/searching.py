"""Where things are: keys in a sorted table, and the elements that are not zero."""

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_nan
from zimt.ops.control import while_loop
from zimt.ops.indexing import gather
from zimt.ops.reductions import reduce
from zimt.ops.selection import count_true, nonzero
from zimt.ops.splices import pad, stack
from zimt.ops.views import expand_dims
from zimt.shapes import dtypes

_MAX_COUNTED = 32  # a table up to this size is compared in full, which fuses with its neighbours


def _precedes(a: Value, b: Value) -> Value:
    if a.dtype not in dtypes.FLOATS:
        return e.less(a, b)
    return e.bit_not(e.bit_or(e.less_equal(b, a), is_nan(a)))


def search_sorted(table: Value, keys: Value, after_equals: bool = False) -> Value:
    """For each key, how many elements of a sorted vector come before it."""
    (size,) = table.shape

    def goes_first(entry: Value, key: Value) -> Value:
        return e.bit_not(_precedes(key, entry)) if after_equals else _precedes(entry, key)

    if isinstance(size, int) and size <= _MAX_COUNTED:
        return reduce("add", e.cast(goes_first(table, expand_dims(keys, [-1])), dtypes.i64), [-1])
    padded = pad(table, [(0, 1)])

    def halve(state: list[Value]) -> list[Value]:
        """The answer is one of `choices` counts, from `least` on."""
        choices, least = state
        half = e.shift_right(choices, 1)
        middle = e.add(least, half)
        return [e.sub(choices, half), e.select(goes_first(gather(padded, [e.sub(middle, 1)]), keys), middle, least)]

    start = [e.scalar(size + 1, dtypes.i64), e.full(keys.shape, 0, dtypes.i64)]
    return while_loop(lambda state: e.less(1, state[0]), halve, start)[1]


def nonzero_table(x: Value) -> Value:
    """A row of coordinates for each axis."""
    return stack(nonzero(x), 0) if x.rank else e.full([0, count_true(e.cast(x, dtypes.boolean))], 0, dtypes.i64)
