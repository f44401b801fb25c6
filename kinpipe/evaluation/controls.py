"""The controls: baselines that score the model's pairs by one potential confounder, and their roles in the verdict."""

from dataclasses import dataclass
from enum import Enum, auto

import pandas as pd

from kinpipe.datasets.recording_kinds import COLOURS, PULSE
from kinpipe.evaluation.auc import select_two_class_folds

MIN_COVERAGE = 0.5  # Fraction of the test pairs. A control that is known in fewer counts as not measured.
_SIGNAL_FILE_KINDS = (COLOURS, PULSE)
_MAX_UNMEASURABLE_FRACTION = 0.25  # Of the recordings. Above it, only about half of the pairs would have the control.


class ControlRole(Enum):
    """How a control enters the verdict."""

    COVARIATE = auto()  # Relatives may share it, so the model must stay above chance after adjustment for it.
    VETO = auto()  # A covariate that must not itself be above chance, since it is part of the model's input.
    STRATUM = auto()  # Kin pairs are ranked only against non-kin pairs with the same value.
    BASELINE = auto()  # The model must outperform it on the same folds.
    INFORMATIONAL = auto()  # Reported, with no effect on the verdict.


@dataclass(frozen=True)
class Control:
    """The definition of a control, with its `label` and `description` for the report."""

    label: str
    description: str
    role: ControlRole
    lower_is_kin: bool = False
    absent_from: tuple[str, ...] = ()  # The kinds of recording in which it cannot be measured.
    remedy: str = "Use the videos: signal files have no picture."  # Advice for a study in which it is missing.


_BACKGROUND_REMEDY = "Use videos with some lit background around the head."
_AGE_REMEDY = "Give everyone's age in the column `age` of videos.csv."

# Keyed by column name in a table of scores.
CONTROLS = {
    "skin_colour": Control("Skin colour", "Appearance", ControlRole.COVARIATE, absent_from=(PULSE,)),
    "roi_noise": Control(
        "ROI noise", "Spatial noise pattern, which reveals facial geometry", ControlRole.COVARIATE, absent_from=(PULSE,)
    ),
    "background_colour": Control(
        "Background colour",
        "Room and camera",
        ControlRole.COVARIATE,
        absent_from=_SIGNAL_FILE_KINDS,
        remedy=_BACKGROUND_REMEDY,
    ),
    "background_rhythm": Control(
        "Background rhythm",
        "Illumination flicker, which can mimic a pulse",
        ControlRole.VETO,
        absent_from=_SIGNAL_FILE_KINDS,
        remedy=_BACKGROUND_REMEDY,
    ),
    "head_motion": Control(
        "Head motion", "Facial expression and head movement", ControlRole.COVARIATE, absent_from=_SIGNAL_FILE_KINDS
    ),
    "age": Control("Age", "Heart rate and pulse shape change with age", ControlRole.COVARIATE, remedy=_AGE_REMEDY),
    "age_sex_length": Control(
        "Age with video length",
        "Demographics and recording duration; pairs are matched on sex",
        ControlRole.COVARIATE,
        remedy=_AGE_REMEDY,
    ),
    "visit": Control(
        "Visit",
        "Relatives recorded in the same session",
        ControlRole.STRATUM,
        remedy="Record relatives at different visits, or several families at each and set pairs.match=visit.",
    ),
    "recording_kind": Control("Kind of recording", "Relatives recorded with the same device or tool", ControlRole.VETO),
    "heart_rate": Control("Heart rate", "Part of the pulse, so never adjusted for", ControlRole.INFORMATIONAL),
    "colour": Control(
        "Mean colour", "Illumination or camera shared by relatives' photos", ControlRole.BASELINE, remedy=""
    ),
    "distance": Control(
        "Feature distance", "The network without its classifier", ControlRole.INFORMATIONAL, lower_is_kin=True
    ),
}
COVARIATE_CONTROLS = [
    name for name, control in CONTROLS.items() if control.role in (ControlRole.COVARIATE, ControlRole.VETO)
]


def find_unmeasurable_controls(kind_counts: dict[str, int]) -> list[str]:
    """Return the controls that a study cannot measure, given the `kind_counts` of its recordings."""
    max_count = _MAX_UNMEASURABLE_FRACTION * sum(kind_counts.values())
    return [
        name
        for name, control in CONTROLS.items()
        if sum(kind_counts.get(kind, 0) for kind in control.absent_from) > max_count
    ]


def select_known_rows(test_rows: pd.DataFrame, column: str) -> tuple[pd.DataFrame, float]:
    """Return the `test_rows` that have `column`, in two-class folds, and the coverage: their fraction of the weight."""
    known_rows = select_two_class_folds(test_rows[test_rows[column].notna()])
    return known_rows, float(known_rows["weight"].sum() / test_rows["weight"].sum())


def describe_unknown_visits(unknown_fraction: float) -> str:
    """Return the caveat for a study in which `unknown_fraction` of the pairs have no visit."""
    scope = "" if unknown_fraction == 1 else f" in {unknown_fraction:.0%} of pairs"
    return (
        f"Visits are unknown{scope}. If relatives were recorded together, the occasion may make their pulses alike. "
        "Give each recording's session in the column `visit` of videos.csv."
    )
