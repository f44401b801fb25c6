"""Template sizes. A template is the set of one person's photos, and each combination of sizes has its own calibration.

The score of two templates is the mean of their pairwise scores. Its variance is lower, so equal scores are stronger
evidence.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

TemplateSizes = tuple[int, ...]  # The photo counts of two people in ascending order, or of two parents and a child.
_PHOTO_COUNTS = (1, 2, 4)  # Accuracy gains little beyond four photos per person.
CALIBRATED_TEMPLATE_SIZES: list[TemplateSizes] = [
    *(sizes for sizes in combinations_with_replacement(_PHOTO_COUNTS, 2) if sizes != (1, 1)),
    *((count,) * 3 for count in _PHOTO_COUNTS),
]


def format_template_sizes(sizes: TemplateSizes) -> str:
    """Return the name under which a model stores the calibration for `sizes`, such as "1x2"."""
    return "x".join(map(str, sizes))


def list_applicable_sizes(photo_counts: Sequence[int]) -> list[TemplateSizes]:
    """Return the calibrated sizes that do not exceed each person's `photo_counts`, the closest first."""
    applicable = [
        sizes
        for sizes in CALIBRATED_TEMPLATE_SIZES
        if len(sizes) == len(photo_counts) and all(np.less_equal(sizes, sorted(photo_counts)))
    ]
    return sorted(applicable, key=lambda sizes: np.reciprocal(sizes, dtype=float).sum())
