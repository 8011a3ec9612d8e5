"""The ONNX front end: `read_model` reads a file, and `build_graph` turns that into primitives."""

from zimt.frontends.onnx.building import build_graph
from zimt.frontends.onnx.model import OnnxModel
from zimt.frontends.onnx.reading import external_files, read_model

__all__ = ["OnnxModel", "build_graph", "external_files", "read_model"]
