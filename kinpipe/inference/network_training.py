"""Trains one pulse network on all families and relations, for the exported video model."""

from dataclasses import replace

import pandas as pd
import torch

from kinpipe.datasets.samples import Samples
from kinpipe.inference.export import FittedWeights
from kinpipe.inference.relative_scores import compute_reference_distance, select_reference_pairs
from kinpipe.models.catalogue import Architecture
from kinpipe.models.cross_validation import score_videos
from kinpipe.models.jobs import plan_jobs, run_jobs
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.pairs import make_final_pairs, make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.device import select_device

# Values of `split` for pairs that are scored but take no part in training or evaluation.
_REFERENCE_SPLIT, _IDENTITY_SPLIT = "reference", "identity"


def _add_reference_pairs(pairs: pd.DataFrame, reference_pairs: pd.DataFrame) -> pd.DataFrame:
    """Give each model in `pairs` the `reference_pairs`, and one pair of a video with itself, whose distance is 0."""
    first_pair = reference_pairs.head(1)
    identity = first_pair.assign(**{f"{name}_b": first_pair[f"{name}_a"] for name in ("video", "subject", "family")})
    extra_pairs = pd.concat([reference_pairs.assign(split=_REFERENCE_SPLIT), identity.assign(split=_IDENTITY_SPLIT)])
    return pd.concat(
        [pairs, *(extra_pairs.assign(model=model) for model in pairs["model"].unique())], ignore_index=True
    )


def _compute_relative_scores(rows: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Return one model's test `rows` with relative scores, and its reference distance in units of its `score`."""
    distances = rows.loc[rows["split"] == _IDENTITY_SPLIT, "score"].item() - rows["score"]
    is_reference = rows["split"] == _REFERENCE_SPLIT
    reference_distance = compute_reference_distance(distances[is_reference].to_numpy(), rows[is_reference])
    return rows.assign(score=-distances / reference_distance)[rows["split"] == "test"], reference_distance


def fit_final_network(
    videos: Samples,
    links: pd.DataFrame,
    pulses: PulseWindows,
    architecture: Architecture,
    train_params: TrainParams,
    pairs_params: PairsParams,
) -> tuple[FittedWeights, Scores]:
    """Return a network trained on all families, and the test and validation scores of its cross-validation.

    Args:
        videos: The selected recordings.
        links: Their kinship links.
        pulses: Their pulse windows.
        architecture: The section `model`.
        train_params: The section `train`.
        pairs_params: The section `pairs`.
    """
    pairs = make_pairs(videos, links, pairs_params, "all")
    training_pairs = make_final_pairs(videos, links, pairs_params)
    reference_pairs = select_reference_pairs(training_pairs)
    pairs.table = _add_reference_pairs(pairs.table, reference_pairs)
    scores = score_videos(pulses, videos, pairs, architecture, train_params)
    relative_scores = pd.concat(_compute_relative_scores(rows)[0] for _, rows in scores.table.groupby("model"))

    rows, jobs = plan_jobs(pulses, videos, _add_reference_pairs(training_pairs, reference_pairs), train_params)
    (result,) = run_jobs(torch.from_numpy(pulses.signals).to(select_device()), jobs, architecture, train_params)
    weights = {name: tensor.cpu().numpy() for name, tensor in result.weights.items()}
    reference_distance = result.scale[1] * _compute_relative_scores(rows.assign(score=result.scores))[1]
    held_out = scores.table[scores.table["split"].isin(["test", "val"])].reset_index(drop=True)
    return FittedWeights(weights, reference_distance, relative_scores), replace(scores, table=held_out)
