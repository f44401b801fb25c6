"""The Python interface, for notebooks. It calls the same functions as the stages and the commands.

No function prints unless `verbose` is set. Inside a study, `traces`, `pulses` and `rates` apply its params,
which their argument `params` overrides.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kinpipe.datasets.pair_lists import PathResolver, read_pair_list
from kinpipe.datasets.recordings import parse_fps
from kinpipe.datasets.source import Source
from kinpipe.evaluation.sensor.evaluate import evaluate_against_sensor
from kinpipe.evaluation.summary import EvaluateParams, compute_auc_metrics, summarize_scores
from kinpipe.inference.loaded_model import LoadedModel, load_exported_model
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.pair_scoring import ScoredList, score_pair_list
from kinpipe.inference.verification import verify_kinship
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.heart_rate import Reading
from kinpipe.rppg.signal_files.cells import is_parquet
from kinpipe.rppg.signal_files.reader import add_fingertip_hint, read_signal
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.console import set_verbosity
from kinpipe.runtime.errors import KinpipeError, Unusable
from kinpipe.runtime.tables import Metadata
from kinpipe.study.recording_params import ParamsArgument, RecordingParams, resolve_recording_params
from kinpipe.study.stage_reading import StageReading, read_stage_pulses
from kinpipe.study.stored_windows import LabelledWindows, load_labelled_windows
from kinpipe.video.extraction import extract_traces
from kinpipe.video.study_params import load_study_params

__all__ = [
    "KinpipeError",
    "Reading",
    "Traces",
    "Unusable",
    "get_study_params",
    "load_model",
    "load_windows",
    "metrics",
    "pulses",
    "rates",
    "score",
    "traces",
    "validate",
    "verify",
]


def get_study_params() -> Metadata:
    """Return the enclosing study's non-default params that `traces`, `pulses` and `rates` apply, by dotted name."""
    return load_study_params().get_overrides(include_video=True)


def traces(video: str | Path, fps: float | None = None, verbose: bool = False, params: ParamsArgument = None) -> Traces:
    """Extract the mean colour of 100 ROIs, and of the whole skin, in each frame that shows the face.

    Args:
        video: A video file or a directory of frames. A signal file is read as it is.
        fps: The true frame rate in Hz, if the timestamps are wrong or missing.
        verbose: Whether to show progress on stderr.
        params: Overrides of `decode`, `align` and `roi`, such as `{"roi.size": 0.3}`, or the path of a study.

    Raises:
        Unusable: If no traces can be extracted. The message starts with the reason's code.
    """
    with set_verbosity(verbose):
        source = Source(Path(video), None if fps is None else parse_fps(fps))
        return extract_traces(source, resolve_recording_params(params).video_sections)


def _load_traces(source: Traces | str | Path, params: RecordingParams) -> Traces:
    if isinstance(source, Traces):
        return source
    path = Path(source)
    if path.is_file() and is_parquet(path):
        return read_signal(Source(path))
    with set_verbosity(False):
        return extract_traces(Source(path), params.video_sections)


def pulses(
    source: Traces | str | Path, method: str | None = None, only_clear: bool = True, params: ParamsArgument = None
) -> StageReading:
    """Estimate the pulse signals, the heart rate (bpm) and their quality.

    Args:
        source: A `Traces`, a saved traces file, a signal file, a video or a directory of frames.
        method: `adaptive`, or a name in `kinpipe.rppg.METHODS`. By default it is `adaptive`, unless `params` sets
            any param of `rppg`: then it is `rppg.method`.
        only_clear: Whether to apply the confidence threshold. If False, every segment is returned, and `bpm` may be
            noise.
        params: Overrides of `decode`, `align`, `roi`, `select` and `rppg`, such as `{"rppg.prefilter": True}`, or the
            path of a study.

    Returns:
        The reading, whose `windows` are those that the `rppg` stage stores. If its `motion_checked` is False, as for a
        signal file, `bpm` may be the frequency of periodic motion.

    Raises:
        Unusable: If there is no usable pulse. The message starts with the reason's code.
    """
    recording_params = resolve_recording_params(params)
    with threadpool_limits(1):  # On matrices this small, BLAS threads cost more than they save.
        recording = _load_traces(source, recording_params)
        try:
            return read_stage_pulses(recording, recording_params, method, only_clear)
        except Unusable as error:
            raise Unusable(add_fingertip_hint(str(error), recording)) from None


def rates(source: Traces | str | Path, method: str | None = None, params: ParamsArgument = None) -> pd.DataFrame:
    """Estimate the heart rate over time, about every 2.5 s.

    Args:
        source: A `Traces`, a saved traces file, a signal file, a video or a directory of frames.
        method: As for `pulses`.
        params: As for `pulses`.

    Returns:
        The columns `time_s`, `bpm`, `confidence`, and `clear`: whether the confidence passes the threshold.
        `attrs["motion_checked"]` is `Reading.motion_checked`.
    """
    reading = pulses(source, method, only_clear=False, params=params)
    table = pd.DataFrame(vars(reading.rates))
    table.attrs["motion_checked"] = reading.motion_checked
    return table


def validate(root: str | Path, window_s: float = 10, verbose: bool = False) -> Metadata:
    """Evaluate each rPPG method against a contact sensor, and return what `kinpipe validate --json` prints.

    Args:
        root: The directory of UBFC-rPPG, PURE, COHFACE, or a data set with a videos.csv that names sensor files.
        window_s: The window length in seconds, or 0 for whole recordings.
        verbose: Whether to show progress on stderr.
    """
    with set_verbosity(verbose):
        return evaluate_against_sensor(Path(root), window_s).metrics


def _assign_validation_folds(table: pd.DataFrame) -> pd.DataFrame:
    """Use `model` as the fold of validation pairs, which have none: scores are comparable only within one model."""
    if "model" in table and "fold" in table and table["fold"].isna().all():
        return table.assign(fold=table["model"])
    return table


def metrics(scores: pd.DataFrame | str | Path) -> Metadata:
    """Compute the AUC, its confidence interval and the equal error rate.

    Args:
        scores: The path of a study's test or validation scores, or a table with one row per pair. A table needs
            the columns `score`, `kin`, `family_a` and `family_b`, and may have `fold`, `relation` and `weight`.
    """
    if not isinstance(scores, pd.DataFrame):
        stored = Scores.load(Path(scores))
        return summarize_scores(replace(stored, table=_assign_validation_folds(stored.table)), EvaluateParams())
    scores = _assign_validation_folds(scores)
    required_columns = ["score", "kin", "family_a", "family_b"]
    required_columns += [name for name in ("fold", "relation", "weight") if name in scores]
    if incomplete_columns := [name for name in required_columns if name not in scores or scores[name].isna().any()]:
        raise KinpipeError(f"The scores need a column {incomplete_columns[0]!r} with no missing values.")
    default_columns = {
        "fold": 0,
        "relation": "kin",
        "weight": 1.0,
        "subject_a": np.arange(len(scores)),
        "subject_b": 0,
    }
    table = scores.assign(**{name: value for name, value in default_columns.items() if name not in scores})
    if not (is_valid := table["weight"].between(0, np.inf, inclusive="left")).all():
        raise KinpipeError(f"`weight` must be a finite number >= 0; got {table['weight'][~is_valid].iloc[0]}.")
    class_counts = table["kin"].where(table["weight"] > 0).groupby([table["relation"], table["fold"]]).nunique()
    if not table["kin"].isin([0, 1]).all() or class_counts.min() < 2:
        raise KinpipeError("`kin` must be true or false, and each fold of each relation needs both, with `weight` > 0.")
    return compute_auc_metrics(table.astype({"kin": bool, "score": float}), EvaluateParams())


def load_windows(study_directory: str | Path) -> LabelledWindows:
    """Return the pulse windows that a study has stored, shape (window_count, channel_count, sample_count), and a table.

    The table has one row per window, with `video`, `subject`, `family` and the other labels.

    Args:
        study_directory: The study, or a directory in it.
    """
    return load_labelled_windows(Path(study_directory))


def load_model(path: str | Path) -> LoadedModel:
    """Load the exported model at `path`, and return an object with `embed(file)`, `score(a, b)` and `network`."""
    return load_exported_model(Path(path))


def verify(
    a: str | Path,
    b: str | Path,
    model: str | Path,
    face_a: int = 0,
    face_b: int = 0,
    other_parent: str | Path | None = None,
    verbose: bool = False,
) -> Metadata:
    """Verify the kinship of two people, and return what `kinpipe verify --json` prints.

    Args:
        a: The first person: a video, a signal file, a photo, or a directory of these.
        b: The second person, in the same medium.
        model: The path of an exported model, a `.safetensors` file.
        face_a: In a photo of several people, the face of `a`, counted from 1 at the left. 0 selects the main face.
        face_b: The same for `b`.
        other_parent: If given, it and `a` are the parents, and `b` is the child.
        verbose: Whether to show progress on stderr.
    """
    parent = Path(other_parent) if other_parent else None
    with set_verbosity(verbose):
        return verify_kinship(TrainedModel.load(Path(model)), Path(a), Path(b), (face_a, face_b), parent)


def score(pairs: str | Path, model: str | Path, root: str | Path | None = None, verbose: bool = False) -> ScoredList:
    """Score a list of pairs, and return the `table` that `kinpipe score` writes and the `summary` that it prints.

    Args:
        pairs: The path of a list with the columns `a` and `b`, or in RFIW's or Kaggle's format.
        model: The path of an exported model, a `.safetensors` file.
        root: The directory that the listed names are relative to. By default, that of `pairs`.
        verbose: Whether to show progress on stderr.
    """
    with set_verbosity(verbose):
        resolver = PathResolver(Path(root or Path(pairs).parent))
        return score_pair_list(TrainedModel.load(Path(model)), read_pair_list(Path(pairs)), resolver)
