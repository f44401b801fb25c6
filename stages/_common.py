"""Shared by all stages: access to params.yaml and to fingerprints, and the set-up that precedes a stage."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator

from kinpipe.runtime.cache import remove_orphaned_entries
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import make_private, read_json
from kinpipe.runtime.params import look_up_param, parse_params, read_params

T = TypeVar("T")
Section = dict[str, Any]  # Validated by the stage that reads it.
FINGERPRINT_DIRECTORY = Path("data/fingerprints")


def _validate_filename(name: str) -> str:
    if not name or name.startswith(".") or set(name) & set('/\\:*?"<>|'):
        raise ValueError(f"{name!r} is not a portable filename. Use letters, digits and hyphens.")
    return name


@dataclass
class _DataSchema:
    root: str
    where: Section


@dataclass
class _NamesSchema:
    names: list[Annotated[str, AfterValidator(_validate_filename)]]


@dataclass
class _FacesSchema:
    roots: list[str]
    model: str
    encoder: str
    onnx: Section
    pairs: Section
    metric: Section
    vgg: Section


@dataclass
class _FusionSchema:
    encoders: list[str]


@dataclass
class _ParamsSchema:
    data: _DataSchema
    demo: Section
    decode: Section
    align: Section
    roi: Section
    select: Section
    rppg: Section
    pairs: Section
    model: Section
    train: Section
    evaluate: Section
    groups: Section
    paper: _NamesSchema
    faces: _FacesSchema
    fusion: _FusionSchema
    final: _NamesSchema


@cache
def read_all_params() -> Section:
    """Return the contents of params.yaml, after validating the names of its sections."""
    sections = read_params(Path())
    parse_params(_ParamsSchema, sections, "")
    return sections


def get_param(name: str) -> Any:
    """Return the value or section with the dotted `name`. The stage must list it under `params` in dvc.yaml."""
    return look_up_param(read_all_params(), name)


def load_params(name: str, params_type: type[T]) -> T:
    """Return the section with the dotted `name`, validated as `params_type`."""
    return parse_params(params_type, get_param(name), name)


def get_foreach_item() -> str:
    """Return this stage's `foreach` item. It is read from the environment, so that no shell interprets it."""
    return os.environ["DVC_STAGE"].partition("@")[2]


@dataclass
class StageFingerprint:
    """The contents of data/fingerprints/<stage>.json. It is pushed to remotes, so it holds no local path."""

    code: str = ""
    libraries: dict[str, str] = field(default_factory=dict)  # The version of each distribution.
    weights: list[str] = field(default_factory=list)  # The SHA-256 of each local weights file.
    hub_ids: dict[str, str] = field(default_factory=dict)  # `owner/model/file@commit`, by the id in params.yaml.


def load_fingerprint(stage: str) -> StageFingerprint:
    """Return the stored fingerprint of `stage`, or an empty one if there is none."""
    path = FINGERPRINT_DIRECTORY / f"{stage}.json"
    return StageFingerprint(**read_json(path)) if path.is_file() else StageFingerprint()


def pin_weights(name: str, stage: str) -> str:
    """Return the hub id `name` at the commit in the fingerprint of `stage`, or any other `name` unchanged."""
    return load_fingerprint(stage).hub_ids.get(name, name)


def _require_local_data_directory() -> None:
    if not Path("data").resolve().is_relative_to(Path.cwd()):
        raise KinpipeError(
            f"data/ is a link to {Path('data').resolve()}, and DVC cannot write outputs outside the repository. "
            "Make data/ a real directory. To keep the outputs on another disk, run "
            "`dvc cache dir --local DIRECTORY` and `dvc config --local cache.type symlink`."
        )


def run_stage(main: Callable[[], None]) -> None:
    """Call `main`, after making the output directories private, since the outputs are health data."""
    _require_local_data_directory()
    make_private(Path("data"))
    # `dvc exp run --queue` and `--temp` run in a copy under the study's .dvc directory, and share its cache.
    enclosing_dvc_directories = [directory for directory in Path.cwd().parents if directory.name == ".dvc"]
    for dvc_directory in filter(Path.is_dir, [Path(".dvc"), *enclosing_dvc_directories]):
        make_private(dvc_directory / "cache")
    remove_orphaned_entries()
    main()
