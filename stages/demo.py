"""Render the synthetic cohort, if data.root is data/demo."""

import shutil
from pathlib import Path

from kinpipe.runtime.files import write_bytes
from stages._common import get_param, load_params, run_stage

_DEMO_DIRECTORY = Path("data/demo")


def main() -> None:
    """Write data/demo."""
    if Path(get_param("data.root")).resolve() == _DEMO_DIRECTORY.resolve():
        from kinpipe.datasets.synthetic.cohort import DemoParams, generate_cohort

        demo_params = load_params("demo", DemoParams)
        shutil.rmtree(_DEMO_DIRECTORY, ignore_errors=True)
        generate_cohort(_DEMO_DIRECTORY, demo_params)
    elif not _DEMO_DIRECTORY.exists():  # DVC requires every declared output to exist.
        write_bytes(_DEMO_DIRECTORY / "README.txt", b"The demo is filmed here while data.root is data/demo.\n")


if __name__ == "__main__":
    run_stage(main)
