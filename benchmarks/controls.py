"""The verdict on synthetic video cohorts whose families share a pulse, a confounder, both or neither.

    python -m benchmarks.controls [COHORT ...] [--seeds 6] [--families 24] [--clips 2]

Each cohort runs through every stage, and takes about as long as the demo.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.studies import run_stages, write_params
from kinpipe.runtime.files import read_json

_STAGES = ("demo", "ingest", "decode", "align", "traces", "select", "measure", "rppg", "pairs")
_NO_HERITABILITY = {"heritability": 0.0}
COHORTS = {
    "heritable": {},
    "heritable_and_skin": {"shared_skin": 0.9},
    "still": {"sway": 0.0, "pulse": 0.009},
    "nothing": _NO_HERITABILITY,
    "skin": {**_NO_HERITABILITY, "shared_skin": 0.98},
    "lighting": {**_NO_HERITABILITY, "shared_lighting": 0.98},
    "faint_flicker": {**_NO_HERITABILITY, "shared_lighting": 0.99, "flicker": 0.006},
    "flicker": {**_NO_HERITABILITY, "shared_lighting": 0.99, "flicker": 0.02},
    "noisy": {"pulse": 0.005, "noise": 4.0},
}


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="*", default=list(COHORTS), help=", ".join(COHORTS))
    parser.add_argument("--seeds", type=int, nargs="*", default=[6])
    parser.add_argument("--families", type=int, default=24)
    parser.add_argument("--clips", type=int, default=2)
    args = parser.parse_args()
    for name in args.cohorts:
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as directory:
                study = Path(directory)
                demo = {**COHORTS[name], "seed": seed, "families": args.families, "clips": args.clips}
                write_params(study, demo=demo)
                run_stages(study, *_STAGES)
                for model in ("attention_cnn", "invariant") if name == "noisy" else ("attention_cnn",):
                    write_params(study, demo=demo, model={"name": model})
                    run_stages(study, "train", "controls")
                    controls = read_json(study / "metrics/controls.json")
                    aucs = {
                        interval["of"]: round(interval["auc"], 2)
                        for interval in controls["intervals"]
                        if "auc" in interval
                    }
                    print(f"{name}, seed {seed}, {model}: {controls['verdict']} {aucs}", flush=True)


if __name__ == "__main__":
    main()
