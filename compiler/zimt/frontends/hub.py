"""Fetches `hf://OWNER/REPO/FILE` into the Hugging Face cache."""

from pathlib import Path, PurePosixPath

from zimt.errors import ModelFileError

SCHEME = "hf://"


def download(url: str) -> Path:
    """The local path of the file. An ONNX model's external data is put beside it."""
    parts = url.removeprefix(SCHEME).split("/")
    if not url.startswith(SCHEME) or len(parts) < 3 or not {"", ".", ".."}.isdisjoint(parts):
        raise ModelFileError(f"{url!r} is not of the form {SCHEME}OWNER/REPO/FILE")
    repository, file = "/".join(parts[:2]), PurePosixPath(*parts[2:])
    path = _fetch(repository, file, revision=None)
    if file.suffix == ".onnx":
        from zimt.frontends.onnx import external_files

        commit = path.parents[len(file.parts) - 1].name  # the cache has it as snapshots/COMMIT/FILE
        for location in external_files(path):
            _fetch(repository, file.parent / location, revision=commit)
    return path


def _fetch(repository: str, file: PurePosixPath, revision: str | None) -> Path:
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise ModelFileError(f"{SCHEME} paths need huggingface_hub: pip install 'zimt[hub]'") from None
    try:
        return Path(hf_hub_download(repository, str(file), revision=revision))
    except errors.GatedRepoError:
        cause = "the repository is gated; ask for access, and log in with `hf auth login`"
    except errors.RepositoryNotFoundError:
        cause = "there is no such repository, or it is private"
    except errors.LocalEntryNotFoundError as error:
        cause = f"the file is not in the cache, and the hub did not serve it ({error.__cause__ or error})"
    except errors.EntryNotFoundError:
        cause = "the repository has no such file"
    except (OSError, ValueError) as error:
        cause = str(error)
    raise ModelFileError(f"cannot download {SCHEME}{repository}/{file}: {cause}")
