"""Studies that earlier releases created and ran on synthetic data.

Each archive has the release's configuration, dvc.lock and metrics, and a sample of its source files and outputs.
The model of release 0.1 has only its metadata. The study of 0.2 comes with its data set, of signal files.
"""

import tarfile

from tests.helpers.studies import CHECKOUT, Study

FORMAT_VERSIONS = {"0.1.0": 1, "0.2.0": 2}


def extract_released_study(release, parent_directory):
    with tarfile.open(CHECKOUT / f"tests/version{FORMAT_VERSIONS[release]}/study.tar.xz") as archive:
        archive.extractall(parent_directory, filter="data")
    study = Study(parent_directory / "study")
    study.run("git", "init", "--initial-branch=main")
    study.commit()
    return study
