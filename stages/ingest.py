"""Validate the labels, and list the recordings with their content hashes."""

from pathlib import Path

from kinpipe.datasets.labels import collect_label_warnings
from kinpipe.datasets.layouts.common import require_safe_dependency
from kinpipe.datasets.manifest import list_videos
from kinpipe.datasets.pseudonyms import read_salt, write_pseudonyms
from kinpipe.datasets.subsets import parse_label_filter
from kinpipe.runtime.artifacts import LINKS_ARTIFACT
from kinpipe.runtime.tables import write_table
from stages._common import get_param, run_stage


def main() -> None:
    """Write the manifest, the kinship links and the pseudonyms."""
    root = Path(get_param("data.root"))
    require_safe_dependency(root)
    manifest, links = list_videos(root, parse_label_filter(get_param("data.where")))
    for warning in collect_label_warnings(manifest.table, links):
        print(warning)
    manifest.save(Path("data/manifest.parquet"))
    write_table(links, Path("data/links.parquet"), vars(manifest.provenance), LINKS_ARTIFACT)
    subjects, clips = manifest.table["subject"], manifest.table["clip"]
    write_pseudonyms(subjects, clips, manifest.provenance, read_salt(Path()), Path("data/pseudonyms.parquet"))


if __name__ == "__main__":
    run_stage(main)
