"""The table of videos or photos from which pairs are drawn, with its provenance."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from kinpipe.runtime.artifacts import Artifact, ArtifactType
from kinpipe.runtime.hashing import compute_md5
from kinpipe.runtime.tables import decode_record, read_table, write_table

Medium = Literal["video", "photo"]
_SOURCE_AND_FILE_COLUMNS = {"video": ("clip", "video"), "photo": ("hash", "file")}


@dataclass(frozen=True, kw_only=True)
class DatasetProvenance:
    """The identity of a data set, which every result records. The field names are stored keys.

    Attributes:
        dataset: The name of its directory.
        dataset_id: A hash of all files and labels. None in a file of format version 1.
        subset: The label filter that selected its videos, as text, or "".
        kinds: The number of usable recordings of each kind: video, colours or pulse.
        synthetic: Whether the data is simulated.
        uva_nemo: Whether it is the UvA-NEMO Smile Database.
    """

    dataset: str
    dataset_id: str | None = None
    subset: str = ""
    kinds: dict[str, int] = field(default_factory=dict)
    synthetic: bool = False
    uva_nemo: bool = False


@dataclass(frozen=True, kw_only=True)
class SampleCounts:
    """Counts from the labels, before any exclusion. The field names are stored keys.

    Attributes:
        listed: The numbers of videos or photos, of subjects, and of kin pairs.
        mishaps: Further counts for the metrics, such as that of unusable photos.
    """

    listed: dict[str, int] = field(default_factory=dict)
    mishaps: dict[str, int] = field(default_factory=dict)


@dataclass
class Samples:
    """The videos or photos of one data set.

    `table` has one row for each sample, with a unique `video` or `photo`, `subject`, `family`, and the columns that
    are specific to the medium.
    """

    table: pd.DataFrame
    provenance: DatasetProvenance
    counts: SampleCounts = field(default_factory=SampleCounts)

    @property
    def medium(self) -> Medium:
        """Whether the samples are videos or photos."""
        return "photo" if "photo" in self.table else "video"

    def get_row_indices(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return the row indices in `table` of the first and second sample of `pairs`, shape (2, pair_count)."""
        names = pd.Index(self.table[self.medium])
        return np.stack([names.get_indexer(pairs[f"{self.medium}_{side}"]) for side in "ab"])

    def save(self, path: Path, artifact_type: str = ArtifactType.SAMPLES, exports: Iterable[Path] = ()) -> None:
        """Write the table to `path`. `exports` are CSV files of the same data set, which erasure finds through it."""
        source_column, file_column = _SOURCE_AND_FILE_COLUMNS[self.medium]
        artifact = Artifact(artifact_type, ("subject",), source_column, file_column, tuple(map(compute_md5, exports)))
        write_table(self.table, path, asdict(self.provenance) | asdict(self.counts), artifact)

    @classmethod
    def load(cls, path: Path) -> "Samples":
        """Read the samples that `save` wrote to `path`."""
        table, metadata = read_table(path)
        return cls(table, decode_record(DatasetProvenance, metadata, path), decode_record(SampleCounts, metadata, path))
