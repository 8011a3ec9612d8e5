"""Golden tests of `simplify`, as text in and text out."""

from text_helpers import assert_rewrites
from zimt.passes.simplify import simplify


def test_transposes_merge():
    before = """
        graph(%x: f32[n, 4, 8]):
          %a: f32[4, n, 8] = transpose(%x, perm=(1, 0, 2))
          %b: f32[4, 8, n] = transpose(%a, perm=(0, 2, 1))
          return %b"""
    after = """
        graph(%0: f32[n, 4, 8]):
          %1: f32[4, 8, n] = transpose(%0, perm=(1, 2, 0))
          return %1"""
    assert_rewrites(simplify, before, after)


def test_slices_merge():
    before = """
        graph(%x: f32[2*n + 1]):
          %tail: f32[2*n] = slice(%x, starts=(1,), steps=(1,), shape=(2*n,))
          %back: f32[n] = slice(%tail, starts=(2*n - 1,), steps=(-2,), shape=(n,))
          return %back"""
    after = """
        graph(%0: f32[2*n + 1]):
          %1: f32[n] = slice(%0, starts=(2*n,), steps=(-2,), shape=(n,))
          return %1"""
    assert_rewrites(simplify, before, after)


def test_work_moves_before_a_broadcast():
    before = """
        graph(%x: f32[1, n]):
          %wide: f32[8, n] = broadcast(%x, shape=(8, n))
          %y: f32[8, n] = exp(%wide)
          return %y"""
    after = """
        graph(%0: f32[1, n]):
          %1: f32[1, n] = exp(%0)
          %2: f32[8, n] = broadcast(%1, shape=(8, n))
          return %2"""
    assert_rewrites(simplify, before, after)


def test_adding_negative_zero_is_dropped_inside_a_body():
    before = """
        graph(%c: bool[], %x: f32[]):
          %y: f32[] = if(%c, %x)
            then = graph(%x: f32[]):
              %zero: f32[] = constant(value=-0.0)
              %sum: f32[] = add(%x, %zero)
              return %sum
            otherwise = graph(%x: f32[]):
              return %x
          return %y"""
    after = """
        graph(%0: bool[], %1: f32[]):
          %2: f32[] = if(%0, %1)
            then = graph(%0: f32[]):
              return %0
            otherwise = graph(%0: f32[]):
              return %0
          return %2"""
    assert_rewrites(simplify, before, after)


def test_a_rounding_cast_stays():
    unchanged = """
        graph(%0: f32[n]):
          %1: bf16[n] = cast(%0, dtype=bf16)
          %2: f32[n] = cast(%1, dtype=f32)
          return %2"""
    assert_rewrites(simplify, unchanged)
