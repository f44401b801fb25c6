"""Every method on the real traces of UBFC-rPPG, and the correlation of OMIT with LGI under each `rppg.prefilter`.

    python -m benchmarks.projections DATA [--people held-out|tuning]

It needs no video, so it is much faster than `benchmarks.heart_rates`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rate_clips import RateClip, iter_ubfc_clips
from benchmarks.rate_estimates import tabulate_estimates
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.methods import ZERO_MEAN, extract_pulse
from kinpipe.rppg.segments import extract_segment

_DURATION_S = 2.6  # The paper's clip length.


def _iter_prefilter_rows(clip: RateClip) -> Iterator[dict[str, str | float]]:
    """Yield, for each prefilter, the mean correlation of OMIT with LGI over the ROIs of `clip`, and their errors."""
    segment = extract_segment(clip.traces, 0, clip.traces.video_seconds)
    for prefilter in (False, True, ZERO_MEAN):
        omit, lgi = (extract_pulse(segment, method, PULSE_BAND_HZ, prefilter) for method in ("omit", "lgi"))
        rois = apply_band_pass(np.stack([omit.rois, lgi.rois], axis=1)[:-1], segment.fps, PULSE_BAND_HZ)
        yield {
            "prefilter": str(prefilter),
            "correlation": np.mean([np.corrcoef(pair)[0, 1] for pair in rois[segment.usable[:-1]]]),
            "omit_error_bpm": abs(60 * omit.rate_hz - clip.bpm),
            "lgi_error_bpm": abs(60 * lgi.rate_hz - clip.bpm),
        }


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--people", choices=("held-out", "tuning"), default="held-out")
    args = parser.parse_args()
    clips = [
        clip
        for clip in iter_ubfc_clips(args.data, held_out=args.people == "held-out")
        if clip.source == "UBFC" and clip.roi_count > 1 and clip.duration_s == _DURATION_S
    ]
    windows = tabulate_estimates(clips)
    outcomes = {
        "clips": 1,
        "correct": windows["clear"] & windows["is_correct"],
        "wrong": windows["clear"] & ~windows["is_correct"],
        "misses": ~windows["is_correct"],
    }
    mae_bpm = windows.groupby("method")["error_bpm"].agg(lambda errors: errors.abs().mean())
    print(pd.DataFrame(outcomes).groupby(windows["method"]).sum().assign(mae_bpm=mae_bpm.round(2)).to_string())
    rows = pd.DataFrame([row for clip in clips for row in _iter_prefilter_rows(clip)])
    print("Means over the clips", rows.groupby("prefilter").mean().round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main()
