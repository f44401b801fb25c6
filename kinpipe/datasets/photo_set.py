"""The common result of all photo layout readers."""

from dataclasses import dataclass, field

import pandas as pd

from kinpipe.datasets.columns import EXTRA_COLUMN_PREFIX
from kinpipe.datasets.families import assign_families
from kinpipe.datasets.labels import Labels
from kinpipe.datasets.relations import OTHER


@dataclass
class PhotoSet:
    """The labels of a photo data set.

    Attributes:
        photos: One row for each face, with a unique `photo`, `file`, `face` (1-based from the left, or 0), `subject`,
            `family` and `source`, the id of the photograph that it was cropped from.
        links: The kinship links, with `subject_a`, `subject_b` and `relation`.
        missing: The `photo` and `reason` of each file or directory that is listed but absent or empty.
        official_pairs: A benchmark's pairs, whose subjects have one photo each: the columns of `links`,
            `fold` and `kin`.
        predefined_pairs: The pairs of predefined splits: the columns of `links`, `photo_a`, `photo_b`,
            `kin` and `split`.
    """

    photos: pd.DataFrame
    links: pd.DataFrame
    missing: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["photo", "reason"]))
    official_pairs: pd.DataFrame | None = None
    predefined_pairs: pd.DataFrame | None = None

    @property
    def labelled_pairs(self) -> pd.DataFrame:
        """The official pairs if there are any, and otherwise the links, followed by any predefined pairs."""
        if self.predefined_pairs is not None:
            return pd.concat([self.links, self.predefined_pairs], ignore_index=True)
        return self.links if self.official_pairs is None else self.official_pairs

    @property
    def kin_link_count(self) -> int:
        """The number of distinct pairs of subjects who are kin."""
        pairs = self.labelled_pairs
        kin_pairs = pairs[pairs["kin"].ne(False)] if "kin" in pairs else pairs  # `kin` is NaN for a link.
        return len(kin_pairs.drop_duplicates(["subject_a", "subject_b"]))

    @classmethod
    def of(cls, labels: Labels) -> "PhotoSet":
        """Return the photo set of `labels`, with family indices, and without the links that are not scored."""
        files = labels.files
        face = files.get("face", pd.Series(0, files.index))
        columns = {
            "photo": files["file"].mask(files["file"].duplicated(keep=False), files["file"] + "#" + face.astype(str)),
            "file": files["file"],
            "face": face,
            "subject": files["subject"],
            "family": files["subject"].map(assign_families(labels)),
            "source": files.get("source", files["file"]),
        }
        label_columns = [name for name in files if name == "age" or name.startswith(EXTRA_COLUMN_PREFIX)]
        photos = pd.DataFrame(columns).join(files[label_columns])
        return cls(photos, labels.links[labels.links["relation"] != OTHER].reset_index(drop=True))
