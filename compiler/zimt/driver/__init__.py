"""Puts the stages together behind `zimt.jit` and `zimt.compile`."""
