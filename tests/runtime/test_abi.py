"""Generated code and the C header agree."""

import pytest

from zimt.kernel import abi
from zimt_runtime.native import ffi, lib

WORD = 8


@pytest.mark.parametrize(
    ("struct", "names"),
    [
        ("zimt_call", abi.CALL_FIELDS),
        ("zimt_lengths", abi.LENGTHS_FIELDS),
        ("zimt_tensor", abi.TENSOR_FIELDS),
        ("zimt_grid", ("task", *abi.Grid._fields)),
    ],
)
def test_fields_are_words_in_the_headers_order(struct, names):
    declared = [(name, field.offset) for name, field in ffi.typeof(struct).fields]
    assert declared == [(name, WORD * position) for position, name in enumerate(names)]
    assert ffi.sizeof(struct) == WORD * len(names)


def test_checks_are_numbered_after_the_runtimes_own_statuses():
    assert abi.FIRST_CHECK == lib.ZIMT_FIRST_CHECK > lib.ZIMT_CANCELLED
