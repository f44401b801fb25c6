"""RFIW's validation pairs, scored by the pipeline with a model that is trained only on other families.

    python -m benchmarks.rfiw TRAIN RELATIONSHIPS VAL LIST WORK

TRAIN and VAL are RFIW's directories of families, RELATIONSHIPS is Kaggle's train_relationships.csv, and LIST names the
pairs. WORK gets a study with an empty artifact cache, whose final model stays there for `kinpipe score`.
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from kinpipe.datasets.layouts.fiw import KAGGLE_LINKS_FILENAME
from kinpipe.runtime.files import read_json
from kinpipe.study.create import create_study, write_params


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "relationships", "val", "list", "work"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    root = args.work.resolve() / "rfiw"
    study = args.work / "study"
    shutil.copytree(args.train, root / "train")
    shutil.copytree(args.val, root / "val-faces")
    shutil.copy(args.relationships, root / KAGGLE_LINKS_FILENAME)
    shutil.copy(args.list, root / "test_pairs.txt")
    create_study(study, None)
    write_params(study, {"faces": {"roots": [str(root)]}, "final": {"names": ["model"]}})
    environment = os.environ | {"KINPIPE_CACHE": str(args.work.resolve() / "cache")}
    start = time.perf_counter()
    subprocess.run(["dvc", "repro", "faces_evaluate", "final_photos"], cwd=study, env=environment, check=True)
    print(json.dumps(read_json(study / "metrics/faces.json"), indent=1))
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
