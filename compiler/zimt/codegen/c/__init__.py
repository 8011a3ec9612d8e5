"""Prints kernel IR as C. `scalars` is what every dialect of C shares, and the rest is for CPUs."""

from zimt.codegen.c.unit import print_module

__all__ = ["print_module"]
