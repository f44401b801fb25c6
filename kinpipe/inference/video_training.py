"""Trains the exported video model: one pulse model on all families and relations. Only a network imports torch."""

from dataclasses import replace

import pandas as pd

from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.adjustment import add_control_scores
from kinpipe.inference.export import FittedLogRatios, FittedWeights, assemble_model
from kinpipe.inference.model_file import PREPROCESSING_KEYS, TrainedModel
from kinpipe.models.names import PLDA_MODEL
from kinpipe.models.plda.cross_validation import cross_validate_plda, fit_folds
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.pairs import make_final_pairs, make_pairs
from kinpipe.protocol.params import PairsParams
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.measures import Measures
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.params import parse_params
from kinpipe.runtime.tables import Metadata

PARAM_SECTIONS = (*PREPROCESSING_KEYS["videos"], "pairs", "train")


def fit_final_plda(
    videos: Samples, links: pd.DataFrame, pulses: PulseWindows, params: PairsParams
) -> tuple[FittedLogRatios, Scores]:
    """Return PLDA fitted on all `links` among `videos`, and the scores of its cross-validation under `params`."""
    scores = cross_validate_plda(pulses, videos, make_pairs(videos, links, params, "all")).scores
    kin_pairs = make_final_pairs(videos, links, params).query("kin")
    (fold,) = fit_folds(pulses, videos, kin_pairs.assign(split="train"))  # It needs no validation families.
    return FittedLogRatios(fold.model.to_arrays(), scores.select_split("test").table), scores


def train_final_video_model(
    videos: Samples, links: pd.DataFrame, pulses: PulseWindows, measures: Measures, params: Metadata
) -> TrainedModel:
    """Train and calibrate the exported video model. It has its own cross-validation, with one seed and no leakage.

    Args:
        videos: The selected recordings.
        links: Their kinship links.
        pulses: Their pulse windows.
        measures: Their control features, for the verdict.
        params: The sections of params.yaml that affect the model, by name.
    """
    train_params = replace(parse_params(TrainParams, params["train"], "train"), seeds=1)
    pairs_params = parse_params(PairsParams, params["pairs"], "pairs")
    if pairs_params.protocol == "loso_leaky":
        pairs_params = replace(pairs_params, protocol="loso")
    fit: FittedWeights | FittedLogRatios
    if params["model"].get("name") == PLDA_MODEL:
        fit, scores = fit_final_plda(videos, links, pulses, pairs_params)
    else:
        from kinpipe.inference.network_training import fit_final_network
        from kinpipe.models.catalogue import Architecture

        architecture = Architecture.from_params(params["model"])
        fit, scores = fit_final_network(videos, links, pulses, architecture, train_params, pairs_params)
    preprocessing = {name: params[name] for name in PREPROCESSING_KEYS["videos"]}
    preprocessing |= {"kinds": sorted(videos.provenance.kinds), "channels": pulses.signals.shape[1]}
    return assemble_model(fit, preprocessing, add_control_scores(scores, videos, measures), params)
