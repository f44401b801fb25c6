"""The pose of the face in each frame of a video, and its Parquet serialization."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kinpipe.rppg.traces import VELOCITY_INTERVAL_S
from kinpipe.runtime.artifacts import Artifact, ArtifactType
from kinpipe.runtime.tables import read_arrow, write_arrow


def compute_relative_motion(start_poses: np.ndarray, end_poses: np.ndarray) -> np.ndarray:
    """Return the head motion from `start_poses` to `end_poses`, shape (frame_count, 4).

    Args:
        start_poses: Transforms from canonical coordinates to frame pixels, shape (frame_count, 2, 3) or (2, 3).
        end_poses: The same at the end of the motion, shape (frame_count, 2, 3).

    Returns:
        Translation in x and y in interocular distances, relative change of scale, and roll in radians (small-angle
        approximation), all in the coordinate system of the start pose.
    """
    change = np.linalg.solve(start_poses[..., :2], end_poses - start_poses)
    return change[:, [0, 1, 0, 1], [2, 2, 0, 0]]


@dataclass
class Alignment:
    """The frames in which the main person's face was tracked. The field names are the columns of the stored file."""

    time_s: np.ndarray  # (frame_count,)
    run: np.ndarray  # (frame_count,), the tracklet index. It increments whenever tracking restarts.
    to_frame: np.ndarray  # (frame_count, 2, 3), from canonical coordinates to pixels of the displayed frame.
    key_time_s: np.ndarray  # (key_frame_count,), the times of the frames that have landmarks.
    landmarks: np.ndarray  # (key_frame_count, 68, 2), in pixels of the displayed frame.
    other_person_s: np.ndarray  # The times of the frames that show another person at the same position.

    def compute_velocity(self) -> np.ndarray:
        """Return `compute_relative_motion` per second, by forward differences, shape (frame_count, 4)."""
        end_indices = np.minimum(np.searchsorted(self.time_s, self.time_s + VELOCITY_INTERVAL_S), len(self.time_s) - 1)
        elapsed_s = np.maximum(self.time_s[end_indices] - self.time_s, VELOCITY_INTERVAL_S)
        return compute_relative_motion(self.to_frame, self.to_frame[end_indices]) / elapsed_s[:, None]

    def save(self, path: Path) -> None:
        """Write a Parquet file to `path`. It has one row, with each array flattened into a list."""
        columns = {name: pa.ListArray.from_arrays([0, array.size], array.ravel()) for name, array in vars(self).items()}
        shapes = {name: array.shape for name, array in vars(self).items()}
        write_arrow(pa.table(columns), path, {"shapes": shapes}, Artifact(ArtifactType.LANDMARKS))

    @classmethod
    def load(cls, path: Path) -> "Alignment":
        """Read the file that `save` wrote to `path`."""
        table, metadata = read_arrow(path)
        shapes = metadata["shapes"]
        return cls(**{name: table[name][0].values.to_numpy().reshape(shape) for name, shape in shapes.items()})
