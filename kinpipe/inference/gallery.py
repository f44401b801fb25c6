"""Ranks a gallery, which is a directory of photos or videos, against one query."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from kinpipe.datasets.names import list_files
from kinpipe.datasets.suffixes import MEDIA_SUFFIXES, SIGNAL_SUFFIXES, is_signal
from kinpipe.inference.embedding_index import unpack_vectors, update_index
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.model_warnings import collect_model_warnings
from kinpipe.inference.same_person import match_identities
from kinpipe.inference.template_scores import compute_template_scores
from kinpipe.inference.templates import list_template_files, select_calibration
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.tables import Metadata


def _match_query(model: TrainedModel, query_rows: list[Metadata], gallery_rows: list[Metadata]) -> np.ndarray:
    """Return whether each of `gallery_rows` is a query file, or matches most of `query_rows` in identity."""
    is_same_file = np.isin([row["hash"] for row in gallery_rows], [row["hash"] for row in query_rows])
    if model.kind == "videos":
        return is_same_file
    vectors = unpack_vectors([*query_rows, *gallery_rows], "face", np.float16)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    query_vectors, gallery_vectors = np.split(vectors, [len(query_rows)])
    return is_same_file | (match_identities(model, gallery_vectors, query_vectors).mean(1) > 0.5)


def _score_candidates(
    model: TrainedModel, query_rows: list[Metadata], rows_by_name: dict[str, Metadata], group_by_directory: bool
) -> tuple[list[Metadata], list[str]]:
    """Return the candidates by descending score, and apart from them the names of those that show the query."""
    rows = list(rows_by_name.values())
    if not rows:
        return [], []
    vectors = unpack_vectors([*query_rows, *rows], "vector", np.float32)
    file_counts = np.append(len(query_rows), np.ones(len(rows), int))  # The query is template 0.
    comparisons = np.column_stack([np.zeros(len(rows), int), 1 + np.arange(len(rows))])
    scores = compute_template_scores(model, vectors, file_counts, comparisons)
    is_query = _match_query(model, query_rows, rows)
    indices_by_candidate = defaultdict(list)
    for index, name in enumerate(rows_by_name):
        directory = name.rpartition("/")[0]
        indices_by_candidate[directory if group_by_directory and directory else name].append(index)
    candidates: list[Metadata] = []
    same_person_names = []
    for name, indices in indices_by_candidate.items():
        if 2 * sum(is_query[indices].tolist()) > len(indices):
            same_person_names.append(name)
            continue
        _, threshold = select_calibration(model, (len(query_rows), len(indices)))
        score = sum(scores[indices].tolist()) / len(indices) - threshold
        candidate = {"file": name, "score": round(score, 4), "doubt": rows[indices[0]]["problem"] or None}
        candidates.append(candidate | ({"photos": len(indices)} if group_by_directory else {}))
    return sorted(candidates, key=lambda candidate: -candidate["score"]), sorted(same_person_names)


def rank_gallery(
    model: TrainedModel,
    query: Path,
    directory: Path,
    top_count: int,
    face_number: int = 0,
    group_by_directory: bool = False,
) -> Metadata:
    """Return the result of `kinpipe rank --json`. Every file is searched, or listed in `same_person` or `unusable`.

    Args:
        model: A model of videos or of photos.
        query: One person's file, or directory of files.
        directory: The gallery, which is searched recursively.
        top_count: The maximum length of `ranking`.
        face_number: The query's face, counted from the left, or 0 for the main face.
        group_by_directory: Whether each subdirectory is one candidate.
    """
    model_warnings = collect_model_warnings(model)
    directory = directory.absolute()
    query_files = list_template_files(query.absolute(), model.kind)
    filenames = list_files(directory)
    suffixes = MEDIA_SUFFIXES[model.kind] | (SIGNAL_SUFFIXES if any(map(is_signal, query_files)) else set())
    paths = {name: directory / name for name in filenames if Path(name).suffix.lower() in suffixes}
    if not paths:
        update_index(model, directory, {})  # Prunes the index, in case the last file was deleted.
        raise KinpipeError(f"{directory} is not a directory with {model.kind} in it.")
    rows = update_index(model, directory, dict.fromkeys(paths.values(), 0) | dict.fromkeys(query_files, face_number))
    query_rows = [rows[file] for file in query_files if rows[file]["vector"] is not None]
    query_rows = [row for row in query_rows if not row["problem"]] or query_rows
    if not query_rows:
        raise KinpipeError(f"{query} cannot be used: {rows[query_files[0]]['problem']}.")

    unusable_reasons = dict.fromkeys(filenames, f"unknown type: its suffix is not one of those of {model.kind}")
    usable_rows = {}
    for name, path in paths.items():
        # A noisy pulse can still be ranked, but a photo with no detected face may show none.
        if rows[path]["vector"] is None or (rows[path]["problem"] and model.kind == "photos"):
            unusable_reasons[name] = rows[path]["problem"]
        else:
            usable_rows[name] = rows[path]
            del unusable_reasons[name]
    ranking, same_person_names = _score_candidates(model, query_rows, usable_rows, group_by_directory)
    problems = filter(None, (query_rows[0]["problem"], model.get_withholding_reason()))
    return {
        "ranking": ranking[:top_count],
        "searched": len(ranking),
        "same_person": same_person_names,
        "unusable": [{"file": name, "reason": reason} for name, reason in unusable_reasons.items()],
        "model": model.held_out,
        "cautions": [
            *(f"Do not rely on this list, since {problem}." for problem in problems),
            *model_warnings,
            "In a large gallery, strangers usually outscore a true relative.",
        ],
    }
