"""Simulated cohorts of UvA-NEMO's size, with pulses in place of videos."""

import itertools

import numpy as np
import pandas as pd

from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.datasets.synthetic.traits import PULSE_TRAIT_COUNT, draw_correlated_traits, simulate_pulse_waveform
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass

# 68 families, 153 people and 100 kin pairs, with 8 to 19 pairs in a relation.
_FAMILY_COUNTS_BY_SHAPE = {
    "FS": 8,
    "FD": 7,
    "MS": 8,
    "MD": 12,
    "SS": 6,
    "DS": 6,
    "DD": 5,
    "FMS": 4,
    "FMD": 3,
    "MDS": 3,
    "FDD": 2,
    "FSS": 2,
    "FDS": 1,
    "FMDS": 1,
}
_SIBLING_RELATIONS = {"SS": "B-B", "DS": "S-B", "DD": "S-S"}
_PARENT_AGES = (42, 65)
_CHILD_AGES = (8, 24)


def make_uva_sized_cohort(
    rng: np.random.Generator, videos: tuple[int, int] = (1, 3), family_count: int | None = None
) -> tuple[Samples, pd.DataFrame]:
    """Return the videos and links of UvA-NEMO's 68 family shapes, or of a random `family_count` of them."""
    shapes = rng.permutation([roles for roles, count in _FAMILY_COUNTS_BY_SHAPE.items() for _ in range(count)])
    return build_cohort(shapes[:family_count].tolist(), rng, videos)


def build_cohort(shapes: list[str], rng: np.random.Generator, videos: tuple[int, int]) -> tuple[Samples, pd.DataFrame]:
    """Return the videos and links of one family for each of `shapes`, such as "FMS" for two parents and a son.

    Each person has an age, and between `videos[0]` and `videos[1]` videos.
    """
    age_rng = rng.spawn(1)[0]
    clips = []
    links = []
    for family, roles in enumerate(shapes):
        people = [(f"{family}-{member_index}", role) for member_index, role in enumerate(roles)]
        for (a, role_a), (b, role_b) in itertools.combinations(people, 2):
            if role_b != "M":
                links.append((a, b, _SIBLING_RELATIONS.get(role_a + role_b, f"{role_a}-{role_b}")))
        for subject, role in people:
            age = float(age_rng.integers(*(_PARENT_AGES if role in "FM" else _CHILD_AGES)))
            clips += [(f"{subject}-{n}", subject, family, age) for n in range(rng.integers(videos[0], videos[1] + 1))]
    table = pd.DataFrame(clips, columns=["video", "subject", "family", "age"]).assign(visit=None)
    samples = Samples(
        table.assign(clip=table["video"]), DatasetProvenance(dataset="cohort (synthetic)", synthetic=True)
    )
    return samples, pd.DataFrame(links, columns=["subject_a", "subject_b", "relation"])


def simulate_pulses(clips: pd.DataFrame, heritability: float, rng: np.random.Generator) -> np.ndarray:
    """Return a noisy, band-passed pulse of `heritability` per row of `clips`, shape (rows, 125): 2.5 s at 50 Hz."""
    family_traits = rng.standard_normal((clips["family"].max() + 1, PULSE_TRAIT_COUNT))
    people = clips.drop_duplicates("subject")
    traits = dict(
        zip(people["subject"], draw_correlated_traits(family_traits[people["family"]], heritability, rng), strict=True)
    )
    waves = np.array(
        [simulate_pulse_waveform(traits[subject], np.arange(125) / 50, rng)[0] for subject in clips["subject"]]
    )
    return apply_band_pass(waves + rng.standard_normal(waves.shape), 50, PULSE_BAND_HZ)
