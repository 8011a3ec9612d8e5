from setuptools import setup

setup(cffi_modules=["runtime/zimt_runtime/extension.py:ffi"])
