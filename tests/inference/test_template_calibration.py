"""Calibrations for several photos per person, and for two parents."""

import numpy as np
import pandas as pd
import pytest

from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.inference.photo_training import fit_final_metric
from kinpipe.inference.template_sizes import list_applicable_sizes
from kinpipe.models.photo.metric_learning import MetricParams
from kinpipe.protocol.params import PhotoPairsParams


@pytest.mark.parametrize(
    ("photo_counts", "expected"), [((1, 1), []), ((9, 3), [(2, 4)]), ((3, 1), [(1, 2)]), ((5, 4, 1), [(1, 1, 1)])]
)
def test_closest_sizes_do_not_exceed_the_photo_counts(photo_counts, expected):
    assert list_applicable_sizes(photo_counts)[:1] == expected


def test_calibration_slope_grows_with_photo_count_and_a_second_parent():
    rng = np.random.default_rng(0)
    parents = rng.standard_normal((150, 2, 12))
    children = parents.sum(1, keepdims=True) / 2 + 0.7 * rng.standard_normal((150, 1, 12))
    identities = np.concatenate([parents, children], 1)
    vectors = (identities[:, :, None] + rng.standard_normal((150, 3, 4, 12))).reshape(-1, 12)
    table = pd.DataFrame(
        [
            (f"{family}-{member}-{index}", f"{family}-{member}", family)
            for family, member, index in np.ndindex(150, 3, 4)
        ],
        columns=["photo", "subject", "family"],
    )
    photos = Samples(table.assign(source=table["photo"], hash=table["photo"]), DatasetProvenance(dataset="synthetic"))
    links = pd.DataFrame(
        [
            (f"{family}-{parent}", f"{family}-2", relation)
            for family in range(150)
            for parent, relation in enumerate(("F-S", "M-S"))
        ],
        columns=["subject_a", "subject_b", "relation"],
    )
    fit = fit_final_metric(photos, links, vectors, PhotoPairsParams(folds=2), MetricParams((1.0,), (0.0,)))
    slopes = {name: calibration.lines[0, 0] for name, calibration in fit.template_calibrations.items()}
    assert slopes["1x2"] < slopes["2x2"] < slopes["4x4"] < slopes["4x4x4"]
