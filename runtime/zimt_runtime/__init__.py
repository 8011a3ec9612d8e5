"""Loads and calls compiled code. Needs numpy and cffi, never the compiler."""
