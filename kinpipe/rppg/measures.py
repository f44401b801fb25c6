"""The features of each video that the controls use, and their Parquet file, with one row per video.

Each control has a list of blocks. A block is an array with one row for each video, whose columns have one unit. NaN
means unknown.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from kinpipe.datasets.samples import Samples
from kinpipe.runtime.artifacts import Artifact, ArtifactType
from kinpipe.runtime.tables import read_arrow, write_arrow

Measures = dict[str, list[np.ndarray]]


def save_measures(measures: Measures, videos: Samples, path: Path) -> None:
    """Write `measures`, whose rows are those of `videos`, to the Parquet file `path`: one column per block."""
    columns = {
        f"{name}.{block_index}": pa.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])
        for name, blocks in measures.items()
        for block_index, block in enumerate(blocks)
    }
    write_arrow(
        pa.table({"clip": videos.table["clip"].tolist(), **columns}),
        path,
        {},
        Artifact(ArtifactType.MEASURES, source_column="clip"),
    )


def load_measures(path: Path) -> Measures:
    """Read the blocks of each control from the Parquet file `path`."""
    table, _ = read_arrow(path)
    measures: Measures = {}
    for column in table.column_names[1:]:
        block = table[column].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        measures.setdefault(column.partition(".")[0], []).append(block)
    return measures


def compute_log_heart_rates(videos: Samples, windows: pd.DataFrame) -> list[np.ndarray]:
    """Return one block, shape (video_count, 1): the log median `bpm` of each of `videos` in the table `windows`.

    This rate depends on the study's method. That of the control `heart_rate` does not.
    """
    bpm = windows.groupby("clip")["bpm"].median()[videos.table["clip"]]
    return [np.log(bpm.to_numpy())[:, None]]
