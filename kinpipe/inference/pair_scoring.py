"""Scores a list of pairs with a trained model, and computes metrics on the labelled ones."""

import os
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.families import assign_families
from kinpipe.datasets.labels import Labels
from kinpipe.datasets.layouts.fiw import parse_family_id, parse_photograph_id
from kinpipe.datasets.pair_lists import KAGGLE_PAIR_COLUMN, KAGGLE_PREDICTION_COLUMN, PairList, PathResolver
from kinpipe.evaluation.breakdowns import evaluate_pair_set, evaluate_photo_breakdowns
from kinpipe.evaluation.likelihood import compute_cllr
from kinpipe.inference.embedding_index import update_index
from kinpipe.inference.file_embedding import FileEmbedding
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.model_warnings import collect_model_warnings
from kinpipe.inference.template_scores import compute_template_scores
from kinpipe.inference.templates import (
    Template,
    list_template_files,
    select_calibration,
    select_usable_embeddings,
    stack_templates,
)
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.tables import Metadata

_PERSON_COLUMNS = ["a", "other_parent", "b"]
_CONFIDENCE = 0.95


@dataclass
class ScoredList:
    """The result of scoring a pair list.

    Attributes:
        table: The list's rows with a `score` column or, for a list in Kaggle's format, a submission.
        summary: What `kinpipe score --json` prints.
    """

    table: pd.DataFrame
    summary: Metadata


def _embed_templates(
    model: TrainedModel, names: list[str], resolver: PathResolver
) -> tuple[dict[str, Template], dict[str, str]]:
    """Return the usable embeddings of each of `names`, and the reason for each name that has none."""
    files = {}
    reasons = {}
    for name in names:
        try:
            if not ((path := resolver.resolve(name)) and os.access(path, os.R_OK)):
                raise ExclusionReason.MISSING.build_error(
                    "the name does not match exactly one readable file under the root"
                )
            files[name] = list_template_files(path, model.kind)
        except KinpipeError as error:
            reasons[name] = str(error)
    if not files:
        raise KinpipeError(f"Nothing that the list names, such as {names[0]!r}, is under {resolver.root}. Pass --root.")
    face_numbers = {file: 0 for paths in files.values() for file in paths}
    rows = update_index(model, resolver.root, face_numbers)
    embeddings = {
        file: FileEmbedding(row["vector"] and np.frombuffer(row["vector"], np.float32), problem=row["problem"])
        for file, row in rows.items()
    }
    templates = {name: select_usable_embeddings([embeddings[file] for file in paths]) for name, paths in files.items()}
    return templates, reasons | {name: embeddings[files[name][0]].problem for name in files if not templates[name]}


class _PairScores(NamedTuple):
    """The results of a list's rows, each of shape (row_count,)."""

    scores: np.ndarray  # The threshold is 0. NaN if a person has no usable file.
    probabilities: np.ndarray  # Of kinship, at even prior odds. They are strictly monotonic in `scores`.
    log_ratios: np.ndarray  # As `kinpipe verify` gives them: constant beyond the calibrated range, NaN if withheld.


def _calibrate_scores(model: TrainedModel, scores: np.ndarray, file_counts: tuple[int, ...]) -> _PairScores:
    """Return the results of the mean `scores` of people who have `file_counts` usable files."""
    calibration, threshold = select_calibration(model, file_counts)
    if model.kind == "videos":  # The calibration defines the threshold, wherever the model's scale has its zero.
        threshold = model.calibration.decision_threshold
    closest_calibration = calibration or model.calibration
    probabilities = expit(np.polyval(closest_calibration.lines[0], closest_calibration.compute_predictors(scores)))
    if calibration is None or model.get_withholding_reason():
        return _PairScores(scores - threshold, probabilities, np.full(len(scores), np.nan))
    return _PairScores(scores - threshold, probabilities, calibration.compute_log_ratios(scores))


def _score_rows(model: TrainedModel, names_by_row: list[list[str]], templates: dict[str, Template]) -> _PairScores:
    """Score the people in each of `names_by_row`, whose usable embeddings are `templates`."""
    usable = {name: template for name, template in templates.items() if template}
    index_by_name = {name: index for index, name in enumerate(usable)}
    vectors, file_counts = stack_templates(usable.values())
    has_problem = np.array([bool(template[0].problem) for template in usable.values()])
    rows_by_file_counts = defaultdict(list)
    for row, names in enumerate(names_by_row):
        rows_by_file_counts[tuple(len(usable.get(name, ())) for name in names)].append(row)
    results = np.tile([[np.nan], [0.5], [np.nan]], len(names_by_row))
    for counts, rows in rows_by_file_counts.items():
        if all(counts):
            comparisons = np.array([[index_by_name[name] for name in names_by_row[row]] for row in rows])
            group = _calibrate_scores(model, compute_template_scores(model, vectors, file_counts, comparisons), counts)
            group.log_ratios[has_problem[comparisons].any(1)] = np.nan
            results[:, rows] = group
    return _PairScores(*results)


def _compute_list_cllr(rows: pd.DataFrame) -> float | None:
    """Return the Cllr of the `rows` that have a likelihood ratio, or None unless they include both classes."""
    rows = rows.dropna(subset="log_ratio")
    if rows["kin"].nunique() < 2:
        return None
    return round(compute_cllr(*(rows[column].to_numpy() for column in ("log_ratio", "kin", "weight"))), 4)


def _rename_score_columns(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` with each column named `score` under an unused name, and those names."""
    candidates = ("input_score" if number == 1 else f"input_score_{number}" for number in count(1))
    unused_names = (name for name in candidates if name not in table)
    columns = [next(unused_names) if name == "score" else name for name in table.columns]
    return table.set_axis(columns, axis="columns"), [name for name in columns if name not in table]


def _add_families(pairs: pd.DataFrame) -> pd.DataFrame:
    """Add `family_a` and `family_b`, from FIW's paths or else from the connected components of the kin pairs."""
    names = pd.unique(pairs[["a", "b"]].to_numpy().ravel())
    files = pd.DataFrame({"subject": names, "family": pd.Series(map(parse_family_id, names), dtype=object)})
    links = pairs.loc[pairs["kin"], ["a", "b"]].add_prefix("subject_")
    family = assign_families(Labels(files, links))
    return pairs.assign(family_a=pairs["a"].map(family), family_b=pairs["b"].map(family))


def _compute_metrics(model: TrainedModel, pairs: pd.DataFrame) -> Metadata:
    """Return the metrics of the labelled `pairs`, without the families that `model` is known to be trained on."""
    labelled = pairs.dropna(subset="kin").astype({"kin": bool})
    if labelled.empty:
        return {"metrics": None}
    training_families = set(model.preprocessing.get("fiw_families", ()))  # Only photo models record them.
    is_training_family = labelled[_PERSON_COLUMNS].map(parse_family_id).isin(training_families).any(axis=1)
    held_out_pairs = _add_families(labelled[~is_training_family])
    rows = held_out_pairs.assign(roles=held_out_pairs["relation"], relation="all", fold=0, weight=1.0).dropna(
        subset="score"
    )
    source_b = rows["b"].map(parse_photograph_id)
    rows["one_photograph"] = (rows["a"].map(parse_photograph_id) == source_b) | (
        rows["other_parent"].map(parse_photograph_id) == source_b
    )
    result = evaluate_pair_set(rows, _CONFIDENCE)
    metrics = result.to_metrics() if result else None
    if metrics:
        metrics["accuracy_of_all"] = round(float(((held_out_pairs["score"] > 0) == held_out_pairs["kin"]).mean()), 4)
        metrics["cllr"] = _compute_list_cllr(rows)
        metrics |= evaluate_photo_breakdowns(rows, _CONFIDENCE).to_metrics()
    return {"metrics": metrics, "pairs_of_training_families": int(is_training_family.sum())}


def score_pair_list(model: TrainedModel, pair_list: PairList, resolver: PathResolver) -> ScoredList:
    """Score each pair of `pair_list` with `model`. `resolver` maps the names in the list to files."""
    warnings = collect_model_warnings(model)
    names_by_pair = [list(filter(None, row)) for row in pair_list.pairs[_PERSON_COLUMNS].to_numpy().tolist()]
    templates, reasons = _embed_templates(
        model, list(dict.fromkeys(name for row in names_by_pair for name in row)), resolver
    )
    scores, probabilities, log_ratios = _score_rows(model, names_by_pair, templates)
    if reason := model.get_withholding_reason():
        warnings.insert(0, f"Do not rely on these scores, since {reason}.")
    if pair_list.is_kaggle_format:
        table = pair_list.raw_table[[KAGGLE_PAIR_COLUMN]].assign(**{KAGGLE_PREDICTION_COLUMN: probabilities.round(6)})
    else:
        table, renamed_columns = _rename_score_columns(pair_list.raw_table)
        table = table.assign(score=scores.round(6))
        warnings = [*(f"The list's own column `score` is kept as `{name}`." for name in renamed_columns), *warnings]
    summary = {
        "pairs": len(scores),
        "scored": int(np.isfinite(scores).sum()),
        **_compute_metrics(model, pair_list.pairs.assign(score=scores, log_ratio=log_ratios)),
        "unusable": [{"file": name, "reason": reason} for name, reason in reasons.items()],
        "model": model.held_out,
        "cautions": warnings,
    }
    return ScoredList(table, summary)
