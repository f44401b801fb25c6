"""A seeded data set of synthetic families, in the layout of a user's own videos."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from kinpipe.datasets.labels import SYNTHETIC_MARKER_FILENAME
from kinpipe.datasets.synthetic.camera import CameraSensor, composite_portrait, write_h264
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait
from kinpipe.datasets.synthetic.traits import PULSE_TRAIT_COUNT, draw_correlated_traits, simulate_pulse_waveform
from kinpipe.runtime.parallel import map_parallel
from kinpipe.runtime.tables import write_csv

_UNIT_INTERVAL = {"ge": 0, "le": 1}
_FPS = 25
_WIDTH_PX = 176
_HEIGHT_PX = 160
_FACE_WIDTH_PX = 84
_SEX_BY_MEMBER = {"father": "m", "mother": "f", "son1": "m", "son2": "m", "daughter1": "f", "daughter2": "f"}


@dataclass(frozen=True)
class DemoParams:
    """The `demo` section of params.yaml, which documents each field."""

    seed: int = field(default=0, metadata={"ge": 0})
    families: int = field(default=24, metadata={"ge": 1, "le": 1000})
    clips: int = field(default=2, metadata={"ge": 1, "le": 20})
    seconds: float = field(default=4.0, metadata={"ge": 1, "le": 600})
    heritability: float = field(default=0.98, metadata=_UNIT_INTERVAL)
    shared_skin: float = field(default=0.0, metadata=_UNIT_INTERVAL)
    shared_lighting: float = field(default=0.0, metadata=_UNIT_INTERVAL)
    flicker: float = field(default=0.0, metadata={"ge": 0, "le": 0.1})
    pulse: float = field(default=0.012, metadata={"ge": 0, "le": 0.1})
    noise: float = field(default=2.0, metadata={"ge": 0, "le": 30})
    sway: float = field(default=1.0, metadata={"ge": 0, "le": 3})


def create_generators(seed: int, family: int, member: int, clip_index: int) -> list[np.random.Generator]:
    """Return generators for one `family`, its `member` and their `clip_index`, derived from `seed`.

    They are independent streams, so no video depends on the cohort's size.
    """
    keys = ([0, family], [1, family, member], [2, family, member, clip_index])
    return [np.random.default_rng([seed, *key]) for key in keys]


def render_face_video(path: Path, params: DemoParams, family: int, member: int, clip_index: int) -> float:
    """Write video `clip_index` of one `member` of a `family` to `path`, and return its true heart rate in bpm."""
    family_rng, subject_rng, rng = create_generators(params.seed, family, member, clip_index)
    pulse_traits = draw_correlated_traits(
        family_rng.standard_normal(PULSE_TRAIT_COUNT), params.heritability, subject_rng
    )
    tone, *features = draw_correlated_traits(family_rng.standard_normal(4), params.shared_skin, subject_rng)
    lighting = draw_correlated_traits(family_rng.standard_normal(8), params.shared_lighting, subject_rng)
    appearance = FaceAppearance(ndtr(tone), *np.tanh(features))
    portrait = render_portrait(appearance, _FACE_WIDTH_PX)

    time_s = np.arange(round(params.seconds * _FPS)) / _FPS
    waveform, bpm = simulate_pulse_waveform(pulse_traits, time_s, rng)
    absorptions = params.pulse * (0.6 + 0.4 * appearance.tone) * waveform  # Melanin attenuates the pulse.
    sway = np.sin(2 * np.pi * (rng.uniform(0.1, 0.5, (3, 1)) * time_s + rng.random((3, 1))))
    poses = np.array([[_WIDTH_PX / 2], [_HEIGHT_PX / 2], [0]]) + params.sway * rng.uniform(0.5, 3, (3, 1)) * sway
    flicker = np.sin(2 * np.pi * ((0.8 + 1.6 * ndtr(lighting[7])) * time_s + rng.random()))
    gains = (
        0.9
        * np.exp(0.07 * lighting[0] + 0.03 * lighting[1:4])
        * (1 + params.flicker * np.outer(flicker, [0.2, 1, 0.3]))
    )
    background = (120 + 18 * lighting[4:7]) * np.linspace(1.1, 0.9, _HEIGHT_PX)[:, None, None] * np.ones((_WIDTH_PX, 1))
    sensor = CameraSensor(background.shape, params.noise, rng)

    def iter_frames() -> Iterator[np.ndarray]:
        for pose, absorption, gain in zip(poses.T, absorptions.tolist(), gains, strict=True):
            scene = background.astype(np.float32)
            composite_portrait(scene, portrait, pose, absorption)
            yield sensor(scene, gain)

    write_h264(path, iter_frames(), _FPS, {"crf": "14"})
    return bpm


def _iter_links(family: str) -> Iterator[tuple[str, str, str]]:
    for (a, sex_a), (b, sex_b) in itertools.combinations(_SEX_BY_MEMBER.items(), 2):
        if a in ("father", "mother") and b != "mother":
            yield f"{family}-{a}", f"{family}-{b}", f"{a}-{b[:-1]}"
        elif a not in ("father", "mother"):
            yield (
                f"{family}-{a}",
                f"{family}-{b}",
                "-".join({"m": "brother", "f": "sister"}[s] for s in (sex_a, sex_b)),
            )


def generate_cohort(
    root: Path, params: DemoParams, render_video: Callable[[Path, DemoParams, int, int, int], float] = render_face_video
) -> None:
    """Write the cohort that `params` describes to `root`: videos, labels and true heart rates.

    `render_video` writes one video and returns its heart rate in bpm.
    """
    (root / "videos").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(params.seed)
    rows = []
    jobs = []
    names = [f"f{family + 1:02d}" for family in range(params.families)]
    for (family, name), (member, (role, sex)) in itertools.product(enumerate(names), enumerate(_SEX_BY_MEMBER.items())):
        age = rng.integers(42, 65) if member < 2 else rng.integers(10, 24)
        for clip_index in range(params.clips):
            video = f"videos/{name}-{role}-{clip_index + 1}.mp4"
            rows.append({"video": video, "subject": f"{name}-{role}", "family": name, "sex": sex, "age": age})
            jobs.append((root.absolute() / video, params, family, member, clip_index))
    videos = pd.DataFrame(rows)
    rates = map_parallel(render_video, jobs, description="Rendering the demo")
    links = [link for name in names for link in _iter_links(name)]
    write_csv(videos, root / "videos.csv")
    write_csv(pd.DataFrame(links, columns=["subject_a", "subject_b", "relation"]), root / "kinship.csv")
    write_csv(videos[["video"]].assign(bpm=np.round(rates, 2)), root / SYNTHETIC_MARKER_FILENAME)
