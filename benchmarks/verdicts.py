"""Error rates of the verdict on simulated cohorts whose scores read a pulse, a confounder, or both.

    python -m benchmarks.verdicts [--cohorts 100] [--families 16 28 68] [--first-seed 2000]

Traits are drawn directly, with no video and no training. Even seeds have UvA-NEMO's family shapes, and odd seeds one
pair of brothers per family. Every control that a scenario does not name is noise. The rule was tuned on seeds under
2000.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.cohorts import build_cohort, make_uva_sized_cohort
from kinpipe.datasets.samples import Samples
from kinpipe.datasets.synthetic.traits import draw_correlated_traits
from kinpipe.evaluation.adjustment import add_control_scores
from kinpipe.evaluation.verdict import compute_verdict
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.measures import Measures
from kinpipe.runtime.parallel import map_parallel


@dataclass(frozen=True)
class Scenario:
    """The sources of similarity between relatives in one simulation, and how well a control measures them."""

    heritability: float = 0.0  # Correlation of the pulse traits between relatives.
    control: str = ""  # The control that measures the confounder.
    sharing: float = 0.9  # Correlation of the confounder between relatives.
    leak: float = 0.0  # Weight of that confounder in the score, relative to the pulse.
    control_noise: float = 0.3  # Standard deviation of the control's error, relative to the confounder's.
    dimension: int = 3  # Of the confounder.


SCENARIOS = {
    "Nothing": Scenario(),
    "A weak pulse": Scenario(heritability=0.45),
    "A pulse": Scenario(heritability=0.75),
    "A pulse, and skin colour that the score ignores": Scenario(heritability=0.75, control="skin_colour"),
    "A weak confounder": Scenario(control="skin_colour", leak=0.9),
    "A confounder": Scenario(control="skin_colour", leak=1.5),
    "A confounder whose control is half noise": Scenario(control="skin_colour", leak=1.5, control_noise=1.0),
    "A confounder that is the whole score": Scenario(control="skin_colour", leak=20, control_noise=0.1),
    "Age": Scenario(control="age", leak=3, control_noise=0.0, dimension=1),
    "A confounder that relatives half share": Scenario(control="skin_colour", sharing=0.5, leak=3),
    "A pulse, with a nuisance that relatives do not share": Scenario(0.75, "roi_noise", sharing=0, leak=1),
}
_CONTROLS = ("skin_colour", "roi_noise", "background_colour", "background_rhythm", "head_motion", "age_sex_length")
_VIDEOS_PER_PERSON = (1, 3)


def draw_design(seed: int, family_count: int) -> tuple[Samples, Scores]:
    """Return a cohort's videos and its held-out pairs, which have no score yet."""
    rng = np.random.default_rng([seed, family_count])
    if seed % 2:
        videos, links = build_cohort(["SS"] * family_count, rng, _VIDEOS_PER_PERSON)
    else:
        videos, links = make_uva_sized_cohort(rng, _VIDEOS_PER_PERSON, family_count)
    pairs = make_pairs(videos, links, PairsParams(seed=seed), "relation")
    return videos, Scores(pairs.table[pairs.table["split"] != "train"], pairs.design)


def simulate_scores(
    videos: Samples, pairs: Scores, scenario: Scenario, rng: np.random.Generator
) -> tuple[Scores, Measures]:
    """Return the scores of `pairs` and the measures of `videos` under `scenario`."""
    people = videos.table.drop_duplicates("subject")
    person_indices = videos.table["subject"].factorize()[0]

    def draw_trait(correlation: float, noise: float, dimension: int = 3) -> np.ndarray:
        family_means = rng.standard_normal((len(people), dimension))[people["family"]]
        trait = draw_correlated_traits(family_means, correlation, rng)[person_indices]
        return trait + noise * rng.standard_normal(trait.shape)

    confounder = draw_trait(scenario.sharing, 0.2, scenario.dimension)
    features = np.hstack([draw_trait(scenario.heritability, 0.5), scenario.leak * np.tanh(confounder)])
    measures = {name: [draw_trait(0, 0.5)] for name in _CONTROLS} | {"age": [draw_trait(0, 0, dimension=1)]}
    if scenario.control:
        measures[scenario.control] = [confounder + scenario.control_noise * rng.standard_normal(confounder.shape)]
    first, second = features[videos.get_row_indices(pairs.table)]
    distance = np.linalg.norm(first - second, axis=1)
    non_kin_distance = distance[~pairs.table["kin"]]
    score = (non_kin_distance.mean() - distance) / non_kin_distance.std()
    return replace(pairs, table=pairs.table.assign(score=score)), measures


def compute_verdicts(seed: int, family_count: int, names: list[str]) -> list[tuple[str, int, str, float]]:
    """Return the name, `family_count`, verdict and AUC of each named scenario on one design."""
    videos, pairs = draw_design(seed, family_count)
    results = []
    for name in names:
        rng = np.random.default_rng([seed, family_count, list(SCENARIOS).index(name)])
        scores, measures = simulate_scores(videos, pairs, SCENARIOS[name], rng)
        report = compute_verdict(add_control_scores(scores, videos, measures))
        results.append((name, family_count, report.verdict.value, report.model.value))
    return results


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--families", type=int, nargs="+", default=[16, 28, 68])
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--scenarios", nargs="+", default=list(SCENARIOS), choices=SCENARIOS)
    args = parser.parse_args()
    for family_count in args.families:
        jobs = [(args.first_seed + offset, family_count, args.scenarios) for offset in range(args.cohorts)]
        rows = [
            row for rows in map_parallel(compute_verdicts, jobs, description=f"{family_count} families") for row in rows
        ]
        results = pd.DataFrame(rows, columns=["scenario", "families", "verdict", "auc"])
        table = pd.crosstab([results["scenario"], results["families"]], results["verdict"])
        table.insert(0, "mean AUC", results.groupby(["scenario", "families"])["auc"].mean().round(2))
        print(table.loc[args.scenarios].to_string(), flush=True)


if __name__ == "__main__":
    main()
