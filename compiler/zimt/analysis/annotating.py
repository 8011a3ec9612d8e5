"""Writes a copy of an ONNX file that declares the inferred type of each value."""

import filecmp
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import onnx

from zimt.analysis.subject import Subject, open_subject
from zimt.errors import ModelFileError, ProgramError, ZimtError
from zimt.frontends.onnx.reading import external_files, external_path
from zimt.shapes import Dim, evaluate, symbols_of


def write_annotated(subject: Subject, output: Path) -> None:
    """External data is copied, if the file goes to another folder. The file appears last, and whole."""
    source = subject.path
    if source is None or subject.proto is None:
        raise ZimtError("only an ONNX file can be annotated")
    data = {external_path(source, location): output.parent / location for location in external_files(source)}
    try:
        if output.exists() and any(map(output.samefile, [source, *data])):
            raise ZimtError(f"{output} is one of the model's own files; give the annotated copy another name")
        copies = {old: new for old, new in data.items() if not (new.exists() and filecmp.cmp(old, new))}
        for new in copies.values():
            if new.exists() or new == output:
                raise ZimtError(f"the annotated model needs its external data at {new}, but that name is taken")
        model = onnx.load(source, "protobuf", load_external_data=False)
        _annotate(model.graph, subject)
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".zimt-") as folder:
            draft = Path(folder, "draft")
            for old, new in copies.items():
                new.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(old, draft).replace(new)
            draft.write_bytes(model.SerializeToString())
            draft.replace(output)
    except OSError as error:
        raise ModelFileError(f"cannot write {output}: {error.strerror or error}") from None


def _annotate(graph: onnx.GraphProto, subject: Subject) -> None:
    """The inputs stay as they are, so the copy takes all that the original does."""
    variants = list(_stretched(subject))
    given = {x.name for x in (*graph.input, *graph.initializer)}

    def type_of(name: str) -> onnx.TypeProto:
        type = subject.values[name].type

        def spelled(axis: int, size: Dim) -> int | str | None:
            for sizes, variant in variants:
                there = variant.values[name].shape
                if len(there) != type.rank or evaluate(there[axis], sizes) != evaluate(size, sizes):
                    return None
            return size if isinstance(size, int) else str(size)

        sizes = [spelled(*axis) for axis in enumerate(type.shape)]
        return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(type.dtype), sizes)

    described = {info.name: info for info in (*graph.value_info, *graph.output)}
    for name in subject.values:
        if name not in given and name not in described:
            graph.value_info.add(name=name)
    for info in *graph.value_info, *graph.output:
        if info.name in subject.values and info.name not in given:
            info.type.CopyFrom(type_of(info.name))


def _stretched(subject: Subject) -> Iterator[tuple[dict[str, int], Subject]]:
    """The programs for sizes at which a broadcast stretches a dim of 1. Runtimes trust a declared shape there too."""
    pairs = subject.graph.constraints.unstretched
    usual = subject.space.in_full(subject.space.near(3))
    names = {leaf.name for pair in pairs for leaf in symbols_of(*pair)} & usual.keys()
    for name in sorted(names):
        sizes = usual | {name: 1}
        if any(len(met := {evaluate(dim, sizes) for dim in pair}) == 2 and 1 in met for pair in pairs):
            with suppress(ProgramError):  # another node may rule these sizes out
                yield sizes, open_subject(subject.path, examples=sizes, weights=False)
