"""Passes from a front end's graph to a program of fused kernels."""
