"""Power analysis."""

import numpy as np
import pytest

from benchmarks.cohorts import make_uva_sized_cohort
from kinpipe.evaluation.power import analyze_family_count_power, analyze_power, compute_required_family_count
from kinpipe.protocol.params import PairsParams


@pytest.mark.parametrize("family_count", [40, 400])
def test_standard_error_of_a_simple_design_matches_the_closed_form(family_count):
    """In groups of four, each kin pair has a weight of 1, and each of three times as many non-kin pairs a third."""
    assert analyze_family_count_power(family_count, PairsParams()).standard_error == pytest.approx(
        np.sqrt((1 + 1 / 3) / 12 / family_count)
    )


@pytest.mark.parametrize("auc", [0.6, 0.75])
def test_required_family_count_reaches_the_power_and_a_tenth_fewer_does_not(auc):
    required_count = compute_required_family_count(auc, PairsParams())
    power, reduced_power = (
        analyze_family_count_power(n, PairsParams()).compute_power(auc)
        for n in (required_count, int(0.9 * required_count))
    )
    assert reduced_power < 0.8 <= power


def test_power_of_a_uva_nemo_sized_cohort_matches_the_benchmark():
    videos, links = make_uva_sized_cohort(np.random.default_rng(0))
    assert analyze_power(videos.table, links, PairsParams()).compute_power(0.6) == pytest.approx(0.8, abs=0.06)
