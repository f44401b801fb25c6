"""Detects the face in each photo: its orientation, bounding box and landmarks."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from kinpipe.faces.images import open_photo
from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.dlib_weights import LANDMARKS_FILENAME, find_model_file
from kinpipe.runtime.errors import Unusable
from kinpipe.runtime.files import read_json
from kinpipe.runtime.fingerprint import compute_fingerprint
from kinpipe.runtime.hashing import hash_values
from kinpipe.runtime.parallel import compute_missing
from kinpipe.video.face_detection import MIN_DETECTABLE_FACE_PX, FaceBox, detect_faces_with_scores, predict_landmarks

# The image pyramid is scanned coarse to fine, so that the largest face is found first.
_PYRAMID_SHORT_SIDES_PX = (128, 320, 800)
_MAX_UPSCALE = 2.5
_ROTATED_DETECTION_THRESHOLD = 0.3  # A sideways face reaches this score less than once in a thousand.
_UPRIGHT_DETECTION_THRESHOLD = 0.6  # At this score, the other rotations are not searched.
_CROP_DETECTION_THRESHOLD = -0.9  # Sufficient in a pre-cropped photo.
# Faces narrower than this fraction of the largest are ignored. The detector's scales are 20% apart.
_MIN_SIMILAR_SIZE_RATIO = 0.6
_MAX_CROP_SIDE_PX = 512
_MIN_CROP_FACE_FRACTION = 0.55  # The face in a pre-cropped photo is wider than this fraction of the short side.
_MIN_LANDMARK_FACE_PX = 160  # Smaller faces are upscaled to this, because dlib's landmarks are integer pixels.
_THUMBNAIL_SIZE = (8, 8)


@dataclass
class Face:
    """The face in one photo. The field names are stored columns.

    Attributes:
        turns: Counterclockwise quarter turns that make the photo upright. Coordinates refer to the rotated photo.
        box: Center x, center y and width, in pixels.
        landmarks: 68 (x, y) points, flattened.
        colour: Mean RGB of the whole photo.
        thumbnail: The whole photo at 8 x 8 pixels, flattened.
        detected: False for a pre-cropped photo that has only a low-confidence detection.
    """

    turns: int
    box: list[float]
    landmarks: list[float]
    colour: list[float]
    thumbnail: list[int]
    detected: bool


class _FaceLocation(NamedTuple):
    quarter_turns: int
    box: FaceBox
    detected: bool


def _detect_faces(gray: np.ndarray, short_side: float, threshold: float = 0.0) -> dict[FaceBox, float]:
    """Return the detections in `gray`, resized to `short_side` pixels, as scores by box in original coordinates."""
    scale = min(short_side / min(gray.shape), max(_MAX_UPSCALE, _PYRAMID_SHORT_SIDES_PX[0] / min(gray.shape)))
    margin = 16
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    resized = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=interpolation)
    detections = detect_faces_with_scores(cv2.copyMakeBorder(resized, *[margin] * 4, cv2.BORDER_REPLICATE), threshold)
    return {
        FaceBox((box.x - margin) / scale, (box.y - margin) / scale, box.size / scale): score
        for box, score in detections.items()
    }


def _detect_coarse_to_fine(gray: np.ndarray, sides: list[int]) -> tuple[dict[FaceBox, float], list[int]]:
    """Return the detections at the first of `sides` that has any, and the sides that were scanned."""
    for count, side in enumerate(sides, 1):
        if detections := _detect_faces(gray, side):
            return detections, sides[:count]
    return {}, sides


def _detect_cropped_face(gray: np.ndarray) -> dict[FaceBox, float]:
    detections = _detect_faces(gray, _PYRAMID_SHORT_SIDES_PX[0], _CROP_DETECTION_THRESHOLD)
    return {box: score for box, score in detections.items() if box.size > _MIN_CROP_FACE_FRACTION * min(gray.shape)}


def _get_max_score(faces: dict[FaceBox, float]) -> float:
    return max(faces.values(), default=-np.inf)


def _is_plausible_crop(rgb: np.ndarray) -> bool:
    """Return whether `rgb` is small, nearly square, neither blank nor noise, and skin-colored at its center."""
    height, width, _ = rgb.shape
    coarse = cv2.resize(rgb, (16, 16), interpolation=cv2.INTER_AREA).astype(float)
    red, green, blue = coarse[4:12, 4:12].mean((0, 1))
    detail = np.abs(cv2.Laplacian(coarse.mean(-1), cv2.CV_64F)[2:-2, 2:-2]).mean()
    has_crop_shape = max(height, width) <= _MAX_CROP_SIDE_PX and 0.7 < width / height < 1.2
    has_structure = detail > 2 and coarse.mean(-1).std() > 0.5 * rgb.mean(-1).std()
    return has_crop_shape and has_structure and red >= 0.9 * max(green, blue)


def _detect_other_faces(gray: np.ndarray, box: FaceBox, short_side: float) -> list[FaceBox]:
    return [
        other for other in _detect_faces(gray, short_side) if np.hypot(other.x - box.x, other.y - box.y) > box.size / 2
    ]


def _select_face(gray: np.ndarray, largest: FaceBox, face_number: int) -> FaceBox:
    """Return face `face_number` from the left or, if that is 0, `largest` provided that no face is of similar size."""
    if face_number:
        faces = sorted([largest, *_detect_other_faces(gray, largest, _PYRAMID_SHORT_SIDES_PX[-1])])
        if face_number > len(faces):
            raise Unusable(f"no face: face number {face_number} was requested, but the face count is {len(faces)}")
        return faces[face_number - 1]
    min_size_px = _MIN_SIMILAR_SIZE_RATIO * largest.size
    if max(gray.shape) < largest.size + min_size_px:  # A second face would not fit.
        return largest
    others = _detect_other_faces(gray, largest, min(gray.shape) * MIN_DETECTABLE_FACE_PX / min_size_px)
    if similar_faces := [box for box in others if box.size >= min_size_px]:
        raise Unusable(
            f"several faces: {1 + len(similar_faces)} have a similar size. Give the face's number, from the left, "
            "with --face, --face-a or --face-b, or in a column `face` of photos.csv"
        )
    return largest


def _locate_face(rgb: np.ndarray, face_number: int = 0) -> _FaceLocation:
    """Return the rotation that makes `rgb` upright, and the box of the selected face."""
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    height, width = gray.shape
    if min(height, width) < 24 or max(height, width) > 8 * min(height, width):
        raise Unusable(f"no face: an image of {width}x{height} px is too small or too narrow to contain one")
    max_side = max(_MAX_UPSCALE * min(gray.shape), _PYRAMID_SHORT_SIDES_PX[0])
    sides = [side for side in _PYRAMID_SHORT_SIDES_PX if side <= max_side]
    unrotated, sides = _detect_coarse_to_fine(gray, sides)
    detections_by_rotation = [unrotated]
    if _get_max_score(unrotated) < _UPRIGHT_DETECTION_THRESHOLD:
        rotated = (_detect_coarse_to_fine(np.rot90(gray, turns), sides)[0] for turns in (1, 2, 3))
        detections_by_rotation += [
            faces if _get_max_score(faces) >= _ROTATED_DETECTION_THRESHOLD else {} for faces in rotated
        ]
    turns = int(np.argmax(list(map(_get_max_score, detections_by_rotation))))
    if detections_by_rotation[turns]:
        largest = max(detections_by_rotation[turns], key=lambda box: box.size)
        return _FaceLocation(turns, _select_face(np.rot90(gray, turns), largest, face_number), detected=True)
    if face_number <= 1 and _is_plausible_crop(rgb) and (upright := _detect_cropped_face(gray)):
        max_rotated_score = max(_get_max_score(_detect_cropped_face(np.rot90(gray, turns))) for turns in (1, 2, 3))
        if _get_max_score(upright) > max_rotated_score:
            return _FaceLocation(0, next(iter(upright)), detected=False)
    raise Unusable("no face: none was detected")


def find_face(rgb: np.ndarray, face_number: int = 0) -> Face:
    """Return the face in a photo, or raise `Unusable`.

    Args:
        rgb: uint8, shape (height, width, 3).
        face_number: Position of the face from the left, starting at 1. If 0, one face must be clearly the largest.
    """
    turns, box, detected = _locate_face(rgb, face_number)
    upright = np.ascontiguousarray(np.rot90(rgb, turns))
    zoom = max(1.0, _MIN_LANDMARK_FACE_PX / box.size)
    gray = cv2.resize(cv2.cvtColor(upright, cv2.COLOR_RGB2GRAY), None, fx=zoom, fy=zoom)
    points = (predict_landmarks(gray, FaceBox(*(zoom * value for value in box))) + 0.5) / zoom - 0.5
    thumbnail = cv2.resize(upright, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    colour = list(cv2.mean(upright)[:3])
    return Face(turns, list(box), points.ravel().tolist(), colour, thumbnail.ravel().tolist(), detected)


def _write_face_record(output_path: Path, photo: Path, face_number: int) -> None:
    try:
        record = {"reason": "", **asdict(find_face(np.asarray(open_photo(photo)), face_number))}
    except Unusable as error:
        record = {"reason": str(error)}
    output_path.write_text(json.dumps(record))


def find_faces(photos: list[Path], face_numbers: list[int], hashes: list[str]) -> pd.DataFrame:
    """Run `find_face` on each of `photos` with its entry of `face_numbers`. Results are cached by content `hashes`.

    Returns:
        One row for each photo, with its `hash`, and either the fields of `Face` or a non-empty exclusion `reason`.
    """
    find_model_file(LANDMARKS_FILENAME)  # Download it here, so that the workers do not each do so.
    code_hash = hash_values(compute_fingerprint(__name__))
    jobs = [
        (
            CacheEntry.from_key("faces", hash_values(digest, face_number, code_hash), [digest]),
            photo.absolute(),
            face_number,
        )
        for photo, face_number, digest in zip(photos, face_numbers, hashes, strict=True)
    ]
    record_paths = compute_missing(_write_face_record, jobs, description="Finding faces", cluster=True)
    records = [read_json(path) for path in record_paths]
    return pd.DataFrame(records, columns=["reason", *(field.name for field in fields(Face))]).assign(hash=hashes)
