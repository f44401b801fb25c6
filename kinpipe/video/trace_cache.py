"""Caches the traces of recordings by content id, so that each is read once. No face crop is stored."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kinpipe.datasets.source import Source
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.errors import Unusable
from kinpipe.runtime.files import read_json
from kinpipe.runtime.fingerprint import compute_fingerprint
from kinpipe.runtime.hashing import hash_values
from kinpipe.runtime.parallel import compute_missing

TraceReader = Callable[[Source], Traces]


@dataclass
class CachedTraces:
    """The result of reading one recording.

    Attributes:
        path: The cached traces. It exists only if `reason` is empty.
        reason: The exclusion reason, or "".
        digest: A hash of the traces' values, which identifies duplicate recordings.
    """

    path: Path
    reason: str
    digest: str


def _read_into_cache(
    status_path: Path, traces_entry: CacheEntry, read_traces: TraceReader, content_id: str, source: Source
) -> None:
    source.require_content(content_id)
    try:
        traces = read_traces(source)
    except Unusable as error:
        status_path.write_text(json.dumps({"reason": str(error), "digest": ""}))
        return
    with traces_entry.write_atomically() as temporary_path:
        traces.save(temporary_path)
    status_path.write_text(json.dumps({"reason": "", "digest": traces.compute_digest()}))


def cache_traces(sources: list[tuple[str, Source]], read_traces: TraceReader) -> list[CachedTraces]:
    """Return the cached traces of each of `sources`, reading those that are not cached yet.

    Args:
        sources: The content id (truncated SHA-256) and the source of each recording.
        read_traces: Reads one source. The fingerprint of its module is part of the cache key.
    """
    if not sources:
        return []
    code_hash = compute_fingerprint(read_traces.__module__, __name__)
    jobs, traces_paths = [], []
    for content_id, source in sources:
        key = hash_values(content_id, source.fps, code_hash)
        status_entry = CacheEntry.from_key("read", key, [content_id])
        traces_entry = CacheEntry.from_key("traces", key, [content_id])
        if status_entry.is_intact() and not read_json(status_entry.path)["reason"] and not traces_entry.is_intact():
            status_entry.erase()  # The traces are missing or corrupt, so the job must run again.
        jobs.append((status_entry, traces_entry, read_traces, content_id, Source(source.path.absolute(), source.fps)))
        traces_paths.append(traces_entry.path)
    status_paths = compute_missing(_read_into_cache, jobs, description="Reading", cluster=True)
    return [
        CachedTraces(traces_path, **read_json(status_path))
        for traces_path, status_path in zip(traces_paths, status_paths, strict=True)
    ]
