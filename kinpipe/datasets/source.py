"""The location of a recording: a video file, a directory of frames or a signal file."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kinpipe.datasets.recordings import hash_recording
from kinpipe.runtime.errors import KinpipeError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Source:
    """The path of a recording, with an optional frame rate."""

    path: Path
    fps: float | None = None  # Overrides the recording's timestamps, for when they are wrong or missing.

    def require_content(self, clip: str) -> None:
        """Raise `KinpipeError` unless the content's SHA-256 starts with `clip`.

        Call it before caching a result under `clip`.
        """
        if not self.path.exists() or not hash_recording(self.path).startswith(clip):
            raise KinpipeError(f"{self.path} has changed or gone since it was hashed. Run the command again.")


def list_sources(root: Path, videos: "pd.DataFrame") -> list[Source]:
    """Return a source for each row of `videos`, from its columns `video` (a path under `root`) and `fps` (or NaN)."""
    rows = zip(videos["video"], videos["fps"], strict=True)
    return [Source(root / video, None if math.isnan(fps) else fps) for video, fps in rows]
