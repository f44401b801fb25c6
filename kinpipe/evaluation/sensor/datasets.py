"""Lists the recordings of a data set with contact-sensor ground truth, each with the reader of its sensor file."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from kinpipe.datasets.columns import EXTRA_COLUMN_PREFIX
from kinpipe.datasets.decimals import parse_decimal
from kinpipe.datasets.labels import NA_VALUES, OPTIONAL_COLUMNS, parse_path_cell, read_files
from kinpipe.datasets.layouts.common import require_dataset_directory
from kinpipe.datasets.names import NameResolver, casefold_name, find_file, list_files
from kinpipe.datasets.recordings import parse_fps
from kinpipe.datasets.sheets import Row, read_sheet, reject_other_format
from kinpipe.datasets.source import Source, list_sources
from kinpipe.datasets.suffixes import MEDIA_SUFFIXES
from kinpipe.evaluation.sensor import readers
from kinpipe.evaluation.sensor.readers import SensorData
from kinpipe.runtime.errors import KinpipeError, raise_all

SensorReader = Callable[[], SensorData]

_MIN_BPM, _MAX_BPM = 20, 300  # The human range.
_SENSOR_COLUMNS = ("sensor", "sensor_fps", "sensor_start_s", "bpm")
_ROW_INDEX_COLUMN = f"{EXTRA_COLUMN_PREFIX}\n"  # Passes through `read_files`. No header can have this name.
_PURE_RECORDING_NAME = re.compile(r"(\d\d)-\d\d")
# By the name of the ground-truth file, which is in the directory of its video.
_GROUND_TRUTH_READERS = {
    "ground_truth.txt": readers.read_ubfc_2,
    "gtdump.xmp": readers.read_ubfc_1,
    "data.hdf5": readers.read_cohface,
}


@dataclass
class Recording:
    """A video or signal file, named by its path in the data set, with a picklable reader of its ground truth."""

    name: str
    subject: str
    source: Source
    read_sensor: SensorReader


def _parse_sensor_timing(cells: dict[str, str]) -> tuple[float | None, float | None]:
    """Return a row's `sensor_fps` and `sensor_start_s`, each None if it is empty."""
    fps = parse_fps(cells["sensor_fps"], "sensor_fps") if "sensor_fps" in cells else None
    if (start_text := cells.get("sensor_start_s")) is None:
        return fps, None
    if not math.isfinite(start_s := parse_decimal(start_text.removesuffix("s").strip())):
        raise KinpipeError(f"sensor_start_s must be a number of seconds; got {start_text!r}.")
    return fps, start_s


def _build_sensor_reader(root: Path, row: Row, resolver: NameResolver) -> SensorReader | None:
    """Return the reader of the row's `sensor` file, else of its constant `bpm`, else None."""
    cells = {name: cell for name, cell in row.cells.items() if casefold_name(cell) not in NA_VALUES}
    if sensor_text := cells.get("sensor"):
        path = parse_path_cell(sensor_text)
        if file := resolver.resolve(path.as_posix()) or (path.is_absolute() and path.is_file() and path):
            return partial(readers.read_sensor_file, root / file, *_parse_sensor_timing(cells))
        raise KinpipeError(f"the sensor file {sensor_text!r} is missing.{resolver.suggest_match(path.as_posix())}")
    if bpm_text := cells.get("bpm"):
        if _MIN_BPM <= (bpm := parse_decimal(bpm_text.lower().removesuffix("bpm").strip())) <= _MAX_BPM:
            return partial(readers.build_constant_rate, bpm)
        raise KinpipeError(f"bpm must be a number from {_MIN_BPM} to {_MAX_BPM}; got {bpm_text!r}.")
    return None


def _list_csv_recordings(root: Path, labels_path: Path, files: list[str]) -> list[Recording]:
    problems: list[str] = []
    rows = read_sheet(labels_path, ["video", "subject"], [*OPTIONAL_COLUMNS, *_SENSOR_COLUMNS], problems)
    resolver = NameResolver(files)
    sensor_readers = []
    for row in rows:
        try:
            sensor_readers.append(_build_sensor_reader(root, row, resolver))
        except KinpipeError as error:
            problems.append(f"{row.where}: {error}")
    indexed_rows = [Row(row.where, row.cells | {_ROW_INDEX_COLUMN: str(index)}) for index, row in enumerate(rows)]
    videos = read_files(root, indexed_rows, "video", problems).rename(columns={"file": "video"})
    raise_all(str(root), problems)
    if not any(sensor_readers):
        raise KinpipeError(f"{labels_path} needs a column sensor, which names a signal file for each video, or bpm.")
    return [
        Recording(video, subject, source, sensor_readers[int(row_index)] or readers.raise_missing_sensor)
        for (video, subject, row_index), source in zip(
            videos[["video", "subject", _ROW_INDEX_COLUMN]].to_numpy(), list_sources(root, videos), strict=True
        )
    ]


def _list_benchmark_recordings(root: Path, files: list[str]) -> list[Recording]:
    """Find recordings by their ground-truth files at any depth, so that `root` may hold both parts of UBFC-rPPG."""
    paths = list(map(PurePosixPath, files))
    videos_by_directory = {
        path.parent: path for path in reversed(paths) if path.suffix.lower() in MEDIA_SUFFIXES["videos"]
    }
    recordings = []
    for path in paths:
        if reader := _GROUND_TRUTH_READERS.get(path.name.lower()):
            video = videos_by_directory.get(path.parent, path.parent / "vid.avi")
            subject = path.parent.parent if reader is readers.read_cohface else path.parent
            recordings.append(Recording(str(video), str(subject), Source(root / video), partial(reader, root / path)))
        elif path.suffix.lower() == ".json" and (match := _PURE_RECORDING_NAME.fullmatch(path.stem)):
            frame_directory = root / path.with_suffix("")
            read_sensor = partial(readers.read_pure, root / path, frame_directory)
            recordings.append(Recording(str(path.with_suffix("")), match[1], Source(frame_directory), read_sensor))
    return recordings


def list_recordings(root: Path) -> list[Recording]:
    """Return the recordings in `root`, which has a videos.csv or is UBFC-rPPG, PURE or COHFACE."""
    require_dataset_directory(root)
    files = list_files(root)
    if labels_path := find_file(root, "videos.csv"):
        return _list_csv_recordings(root, labels_path, files)
    if recordings := _list_benchmark_recordings(root, files):
        return recordings
    reject_other_format(root, "videos.csv")
    raise KinpipeError(
        f"{root} has no contact sensor in a known layout. It must contain videos.csv with a column sensor or bpm, "
        "or be UBFC-rPPG, PURE or COHFACE, unpacked."
    )
