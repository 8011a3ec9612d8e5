from setuptools import setup

setup(cffi_modules=["zimt_runtime/extension.py:ffi"])
