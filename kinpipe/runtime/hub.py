"""Pretrained weights, named by a path or by an id on the Hugging Face hub."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kinpipe.runtime.errors import KinpipeError, suggest_close_match

ListPaths = Callable[[Path], tuple[Path, ...]]


@dataclass(frozen=True)
class Weights:
    """A local weights file, with its origin and the files that it refers to."""

    path: Path
    hub_id: str | None = None  # `owner/model/file@commit`, which identifies this file permanently.
    external_paths: tuple[Path, ...] = ()  # Such as an ONNX model's external data files.


def strip_directories(name: str) -> str:
    """Return a hub id unchanged, and only the filename of a path, since its directories may name a person."""
    path = Path(name)
    return path.name if path.is_absolute() or name.startswith((".", "~")) or path.exists() else name


def _list_hub_files(repository: str, revision: str | None, pattern: str) -> list[str]:
    """Return the files of `repository` that match `pattern`, without downloading. Offline, those in the hub's cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import DryRunError

    try:
        files = snapshot_download(repository, revision=revision, allow_patterns=pattern, dry_run=True)
    except DryRunError:  # The repository is inaccessible: this call finds it in the cache, or raises the cause.
        snapshot = Path(snapshot_download(repository, revision=revision, allow_patterns=pattern))
        return sorted(path.relative_to(snapshot).as_posix() for path in snapshot.rglob(pattern))
    return sorted(file.filename for file in files)


def _download_weights(name: str, suffix: str, list_external_paths: ListPaths) -> Weights:
    from huggingface_hub import hf_hub_download

    location, _, requested_revision = name.partition("@")
    revision = requested_revision or None
    owner, model, *parts = location.split("/")
    repository = f"{owner}/{model}"
    filenames = ["/".join(parts)] if parts else _list_hub_files(repository, revision, f"*{suffix}")
    if len(filenames) != 1:
        raise KinpipeError(
            f"{repository} has {len(filenames)} {suffix} files. Name one, as {repository}/<file>."
            + "".join(f"\n  - {filename}" for filename in filenames)
        )
    (filename,) = filenames
    path = Path(hf_hub_download(repository, filename, revision=revision))
    snapshot = path.parents[filename.count("/")]  # Its name is the commit.
    external_paths = list_external_paths(path)
    for external_path in external_paths:
        hf_hub_download(repository, external_path.relative_to(snapshot).as_posix(), revision=snapshot.name)
    return Weights(path, f"{repository}/{filename}@{snapshot.name}", external_paths)


def find_weights(
    name: str, suffix: str, parameter: str, keywords: list[str], list_external_paths: ListPaths = lambda _: ()
) -> Weights:
    """Return the local file of the weights `name`, downloading it if necessary.

    Args:
        name: A path, or `owner/model[/file][@revision]`. The file may be omitted if only one ends in `suffix`.
        suffix: Extension of the weights file, such as ".onnx".
        parameter: The param whose value is `name`, for error messages.
        keywords: The other values that `parameter` accepts, for error messages.
        list_external_paths: Returns the files that a weights file refers to, which are downloaded with it.
    """
    if (path := Path(name).expanduser()).is_file():
        return Weights(path, external_paths=list_external_paths(path))
    if path.is_dir():
        raise KinpipeError(f"{parameter} must be a {suffix} file; got the directory {name}.")
    allowed = f"{parameter} must be {', '.join(keywords)}, a file, or a Hugging Face id; got {name!r}."
    if "/" not in name.partition("@")[0] or name.startswith(("/", ".", "~")):
        raise KinpipeError(allowed + suggest_close_match(name, keywords))
    from huggingface_hub.errors import GatedRepoError

    try:
        return _download_weights(name, suffix, list_external_paths)
    except GatedRepoError:
        raise KinpipeError(
            f"{parameter} is {name!r}, a gated model. Request access on its Hugging Face page, "
            "then log in with `hf auth login` or set HF_TOKEN."
        ) from None
    except (OSError, ValueError) as error:
        raise KinpipeError(
            f"{allowed} There is no such file, and the hub says: {' '.join(str(error).split())}"
        ) from None
