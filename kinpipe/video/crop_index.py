"""The index of a study's cached face crops, and the cached execution of a processing step on each video in it."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from kinpipe.datasets.source import Source
from kinpipe.runtime.artifacts import CROP_INDEX_ARTIFACT
from kinpipe.runtime.cache import CROPS_KIND, CacheEntry
from kinpipe.runtime.files import read_json
from kinpipe.runtime.fingerprint import compute_fingerprint
from kinpipe.runtime.hashing import hash_file, hash_values
from kinpipe.runtime.parallel import compute_missing
from kinpipe.runtime.tables import read_table, write_table
from kinpipe.video.alignment import Alignment
from kinpipe.video.crop_cache import CachedCrops, store_crops
from kinpipe.video.decode import DecodeParams, VideoMetadata

VideoStep = Callable[..., Alignment]  # Called as `step(output_path, crops, metadata, *inputs)`.
InputGetter = Callable[[str], tuple[Any, ...]]  # Returns a step's `inputs` for a clip.


def decode_videos(
    sources: dict[str, Source], params: DecodeParams, index_path: Path, signal_rows: pd.DataFrame | None = None
) -> None:
    """Decode the videos that are not cached, and write the crop index of all videos.

    Args:
        sources: The videos, by clip (a prefix of the content's SHA-256).
        params: Decoding parameters.
        index_path: The Parquet file to write, with one row per clip.
        signal_rows: Index rows of the study's signal files, which are appended.
    """
    code_fingerprint = compute_fingerprint(store_crops.__module__)
    rows = []
    jobs = []
    for clip, source in sources.items():
        key = hash_values(clip, source.fps, params, code_fingerprint)
        crops = CachedCrops(
            clip, Source(source.path.absolute(), source.fps), params, CacheEntry.from_key(CROPS_KIND, key, [clip])
        )
        jobs.append((CacheEntry.from_key("decode", key, [clip]), crops))
        rows.append({"clip": clip, "source": source.path.as_posix(), "fps": source.fps or 0.0, "key": key})
    record_paths = compute_missing(store_crops, jobs, description="Decoding", cluster=True)
    table = pd.DataFrame([read_json(path) | row for path, row in zip(record_paths, rows, strict=True)])
    write_table(pd.concat([table, signal_rows]), index_path, {"decode": asdict(params)}, CROP_INDEX_ARTIFACT)


def erase_if_other_person(crops: CachedCrops, alignment: Alignment) -> None:
    """Erase `crops` from the cache if `alignment` found another person in them. Each later use regenerates them."""
    if len(alignment.other_person_s):
        crops.entry.erase()


def _run_step(output_path: Path, step: VideoStep, crops: CachedCrops, *inputs: Any) -> None:
    erase_if_other_person(crops, step(output_path, crops, *inputs))


def list_video_jobs(
    index_path: Path, entry_kind: str, module_name: str, get_inputs: InputGetter
) -> dict[str, tuple[Any, ...]]:
    """Return `(entry, crops, metadata, *get_inputs(clip))` for each decoded clip.

    Args:
        index_path: The crop index.
        entry_kind: The kind of the cache entries that will hold the results.
        module_name: The module that computes them. Its fingerprint is part of the cache key, as are the crops.
        get_inputs: Returns a clip's other inputs. They are part of the key too, with paths hashed by content.
    """
    table, index_metadata = read_table(index_path)
    code_fingerprint = compute_fingerprint(module_name)
    jobs = {}
    for row in table[table["decoded"] != ""].to_dict("records"):
        clip = row["clip"]
        inputs = get_inputs(clip)
        input_keys = [hash_file(value) if isinstance(value, Path) else value for value in inputs]
        key = hash_values(row["key"], code_fingerprint, input_keys)
        source = Source(Path(row["source"]).absolute(), row["fps"] or None)
        crops = CachedCrops(
            clip, source, DecodeParams(**index_metadata["decode"]), CacheEntry.from_key(CROPS_KIND, row["key"], [clip])
        )
        jobs[clip] = (
            CacheEntry.from_key(entry_kind, key, [clip]),
            crops,
            VideoMetadata.from_json(row["decoded"]),
            *inputs,
        )
    return jobs


def compute_per_video(
    index_path: Path, entry_kind: str, step: VideoStep, get_inputs: InputGetter, *, description: str
) -> dict[str, Path]:
    """Run `step` on each decoded video whose result is not cached, and return the path of every result by clip.

    `index_path`, `entry_kind` and `get_inputs` are as in `list_video_jobs`. `description` labels the progress bar.
    """
    jobs = list_video_jobs(index_path, entry_kind, step.__module__, get_inputs)
    step_jobs = [(entry, step, *arguments) for entry, *arguments in jobs.values()]
    return dict(zip(jobs, compute_missing(_run_step, step_jobs, description=description, cluster=True), strict=True))
