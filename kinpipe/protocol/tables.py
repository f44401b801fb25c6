"""The tables of pairs and scores, with one schema for videos and photos. docs/reference.md describes its columns."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pandas as pd

from kinpipe.datasets.samples import DatasetProvenance, Medium
from kinpipe.runtime.artifacts import PAIR_SUBJECT_COLUMNS, Artifact, ArtifactType
from kinpipe.runtime.tables import build_corrupt_file_error, decode_record, read_table, write_table

_REQUIRED_COLUMNS = {"fold", "relation", "subject_a", "subject_b", "family_a", "family_b", "kin", "weight"}


@dataclass(frozen=True, kw_only=True)
class ProtocolMetadata(DatasetProvenance):
    """The data set and protocol of a table of pairs, which accompany every metric. Field names are stored keys."""

    protocol: str
    skipped: dict[str, str] = field(default_factory=dict)  # The reason for each relation that has no fold.
    borrowing: list[str] = field(default_factory=list)  # Small relations, whose models train on all relations.
    counts: dict[str, int] = field(default_factory=dict)  # Of used and lost samples, subjects and pairs.

    @property
    def is_leaky(self) -> bool:
        """Whether the protocol trains on test subjects."""
        return self.protocol.endswith("leaky")


@dataclass(frozen=True, kw_only=True)
class TrainingMetadata:
    """Metadata about the training of a photo model. Field names are stored keys."""

    model: str | None = None
    weights: str | None = None  # The name of the encoder, or of the VGG's initial weights. Never a path.
    training_confusion: dict[str, int] | None = None  # Set if the decision threshold is 0.
    losses: dict[str, list[float]] | None = None  # Keys: epoch, train_loss, val_loss and val_accuracy


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """The controls behind the column `adjusted` of a table of scores."""

    adjusted_for: list[str] = field(default_factory=list)  # Those that were subtracted from the score.
    explained_by: list[str] = field(default_factory=list)  # Those of them that predict the score of non-kin pairs.


@dataclass
class Pairs:
    """A test pair belongs to a fold. A training or validation pair belongs to a model, which may serve many folds."""

    table: pd.DataFrame
    design: ProtocolMetadata

    def save(self, path: Path) -> None:
        """Write the table and its metadata to the Parquet file at `path`."""
        write_table(self.table, path, asdict(self.design), Artifact(ArtifactType.PAIRS, PAIR_SUBJECT_COLUMNS))

    @classmethod
    def load(cls, path: Path) -> "Pairs":
        """Read the pairs that `save` wrote to `path`."""
        table, metadata = read_table(path)
        return cls(table.astype({"fold": "Int64"}), decode_record(ProtocolMetadata, metadata, path))


@dataclass
class Scores:
    """Held-out pairs, each with a `score`, and optionally with a column for each control."""

    table: pd.DataFrame
    design: ProtocolMetadata
    training: TrainingMetadata = field(default_factory=TrainingMetadata)
    adjustment: Adjustment = field(default_factory=Adjustment)

    @property
    def medium(self) -> Medium:
        """Whether the samples are videos or photos."""
        return "photo" if "photo_a" in self.table else "video"

    def select_split(self, split: str) -> "Scores":
        """Return the rows of one `split`, with the same metadata."""
        return replace(self, table=self.table[self.table["split"] == split])

    def save(self, path: Path) -> None:
        """Write the table and its metadata to the Parquet file at `path`."""
        write_table(
            self.table,
            path,
            asdict(self.design) | asdict(self.training) | asdict(self.adjustment),
            Artifact(ArtifactType.SCORES, PAIR_SUBJECT_COLUMNS),
        )

    @classmethod
    def load(cls, path: Path, *extra_paths: Path) -> "Scores":
        """Read the scores at `path`, and append the rows of `extra_paths`, which must be from the same run."""
        table, metadata = read_table(path)
        if not set(table) >= {*_REQUIRED_COLUMNS, "score"}:
            raise build_corrupt_file_error(path)
        table = pd.concat([table, *(read_table(extra_path)[0] for extra_path in extra_paths)], ignore_index=True)
        design = decode_record(ProtocolMetadata, metadata, path)
        training = decode_record(TrainingMetadata, metadata, path)
        return cls(table.astype({"fold": "Int64"}), design, training, decode_record(Adjustment, metadata, path))
