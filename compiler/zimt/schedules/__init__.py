"""Schedules turn fused kernels into kernel IR, and a program into its entry function."""
