"""Read the labels of each photo data set, and detect the face in each photo."""

from pathlib import Path

from stages._common import run_stage
from stages._photo_sets import PHOTOS_DIRECTORY, PSEUDONYMS_DIRECTORY, prepare_photo_sets


def _detect_faces(root: Path, name: str) -> None:
    from kinpipe.datasets.labels import collect_label_warnings
    from kinpipe.datasets.layouts.common import require_safe_dependency
    from kinpipe.datasets.photos import list_photos
    from kinpipe.datasets.pseudonyms import read_salt, write_pseudonyms
    from kinpipe.faces.selection import select_photos
    from kinpipe.runtime.artifacts import LINKS_ARTIFACT
    from kinpipe.runtime.tables import write_csv, write_table

    output_directory = PHOTOS_DIRECTORY / name
    require_safe_dependency(root)
    photo_set, origin = list_photos(root)
    for warning in collect_label_warnings(photo_set.photos, photo_set.links):
        print(warning)
    photos, excluded = select_photos(root, photo_set, origin)
    write_csv(excluded, output_directory / "excluded.csv")
    photos.save(output_directory / "photos.parquet", exports=[output_directory / "excluded.csv"])
    write_table(photo_set.labelled_pairs, output_directory / "links.parquet", vars(origin), LINKS_ARTIFACT)
    subjects, digests = photo_set.photos["subject"], photo_set.photos["hash"]
    write_pseudonyms(subjects, digests, origin, read_salt(Path()), PSEUDONYMS_DIRECTORY / f"{name}.parquet")
    unusable_count = photos.counts.mishaps["photos_unusable"]
    print(f"{unusable_count} of {len(photo_set.photos)} photos are unusable; see {output_directory / 'excluded.csv'}")


def main() -> None:
    """Write data/faces/photos and data/faces/pseudonyms."""
    prepare_photo_sets(PSEUDONYMS_DIRECTORY)  # Creates that output even if faces.roots is empty.
    for name, root in prepare_photo_sets(PHOTOS_DIRECTORY).items():
        _detect_faces(root, name)


if __name__ == "__main__":
    run_stage(main)
