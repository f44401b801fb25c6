"""Real talking faces with a synthetic pulse of known rate, from 42 to 200 bpm, encoded at several qualities."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.implants import implant_pulse, load_talking_face
from benchmarks.real_clips import QUALITIES, TALKERS, write_clip
from kinpipe import api
from kinpipe.datasets.synthetic.traits import PULSE_TRAIT_COUNT, simulate_pulse_waveform

_CLIPS_PER_PERSON = 9
_CLIP_DURATION_S = 5.0
_RATE_RANGE_BPM = (42, 200)
_AMPLITUDE_RANGE = (0.0015, 0.005)  # Standard deviation as a fraction of green: the range of UBFC-rPPG's faces.
_MEDIAN_TRAIT_BPM = 76  # The rate that `simulate_pulse_waveform` gives when the rate trait is 0.


def _sample_log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def _write_traces(video_path: Path, output_path: Path, quality: str, rng: np.random.Generator) -> float:
    """Implant a random pulse into a random interval of `video_path`, save its traces, and return its rate in bpm."""
    source = load_talking_face(video_path)
    frame_count = min(len(source.images), round(_CLIP_DURATION_S * source.fps))
    speed = _sample_log_uniform(_RATE_RANGE_BPM, rng) / _MEDIAN_TRAIT_BPM
    traits = np.append(0, rng.standard_normal(PULSE_TRAIT_COUNT - 1))
    wave, bpm = simulate_pulse_waveform(traits, speed * np.arange(frame_count) / float(source.fps), rng)
    start_frame = int(rng.integers(len(source.images) - frame_count + 1))
    images = implant_pulse(source, start_frame, _sample_log_uniform(_AMPLITUDE_RANGE, rng) * wave, rng)
    clip_path = write_clip(output_path.with_suffix(".mp4"), images, source.fps, quality)
    api.traces(clip_path).save(output_path)
    clip_path.unlink()
    return speed * bpm


def make_implanted_clips(data_directory: Path, output_directory: Path, group: str) -> pd.DataFrame:
    """Return `file`, `person`, `quality` and `bpm` for the traces of a `group` of TALKERS, generating them once."""
    listing_path = output_directory / f"{group}.csv"
    if not listing_path.exists():
        output_directory.mkdir(parents=True, exist_ok=True)
        rows = []
        for person_index, name in enumerate(TALKERS[group]):
            rng = np.random.default_rng([list(TALKERS).index(group), person_index])
            for clip_index in range(_CLIPS_PER_PERSON):
                quality = list(QUALITIES)[clip_index % len(QUALITIES)]
                path = output_directory / f"{group}-{person_index}-{clip_index}.parquet"
                bpm = _write_traces(data_directory / name, path, quality, rng)
                rows.append((path.name, Path(name).stem, quality, bpm))
            load_talking_face.cache_clear()
        pd.DataFrame(rows, columns=["file", "person", "quality", "bpm"]).to_csv(listing_path, index=False)
    return pd.read_csv(listing_path)
