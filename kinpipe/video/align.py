"""Face alignment: a sub-pixel, jitter-free affine transform from the canonical face to each frame.

Landmarks jitter by about a pixel, which adds more noise to a trace than the pulse's amplitude. Frame-to-frame motion is
therefore estimated by optical flow against a reference frame. Landmarks are predicted only at key frames, and give a
low-pass filtered correction of the flow. These key frames are unrelated to the codec's.

A pose is an affine transform from canonical coordinates to frame pixels, shape (3, 3).
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from kinpipe.rppg.roi_grid import fit_face_transform
from kinpipe.video.alignment import Alignment
from kinpipe.video.appearance import (
    Appearance,
    compute_median_absolute_difference,
    find_main_person,
    find_other_people,
    measure_cheek_color,
)
from kinpipe.video.crops import CropChunk
from kinpipe.video.face_detection import FaceBox, predict_landmarks
from kinpipe.video.optical_flow import FacePatch, FlowReference
from kinpipe.video.shot_detection import is_abrupt_change, is_isolated_change

# Two patches with a lower normalized cross-correlation (NCC) differ enough to be warped or referenced again.
_REFRESH_NCC_THRESHOLD = 0.9
# Below this NCC, any frame replaces the reference, because a head can turn far between two key frames.
_REFERENCE_RESET_NCC_THRESHOLD = 0.75
# Below this NCC with the previous frame, the displacement may exceed the range of optical flow.
_TEMPLATE_SEARCH_NCC_THRESHOLD = 0.8
_MAX_DRIFT = 0.7  # Between the flow and the landmarks, in canonical units. Landmarks are inaccurate on a turned head.
_MAX_RECOVERY_GAP_S = 0.3  # The duration of motion blur or of a sudden head movement.
_RECOVERY_KEY_FRAME_COUNT = 3  # Recent key frames whose corrections are averaged to recover a tracklet.
_TRACKLET_TIMEOUT_S = 1.0  # After a longer gap, the face may be another person's.


@dataclass(frozen=True)
class AlignParams:
    """The section `align` of params.yaml.

    Attributes:
        min_likeness: Minimum normalized cross-correlation of a frame's face with the reference frame's.
        landmarks_every_s: Minimum interval between key frames while the face's appearance is stable, in seconds.
        smooth_s: Standard deviation of the Gaussian kernel that smooths the landmark corrections, in seconds.
    """

    min_likeness: float = field(default=0.65, metadata={"ge": 0, "lt": 1})
    landmarks_every_s: float = field(default=1.0, metadata={"ge": 0})
    smooth_s: float = field(default=3.0, metadata={"gt": 0, "le": 60})


@dataclass
class _FaceObservation:
    """The face in one frame."""

    time_s: float
    pose: np.ndarray
    patch: FacePatch
    cheek_color: np.ndarray  # Log RGB, shape (3,).


def _observe_face(chunk: CropChunk, frame_index: int, pose: np.ndarray) -> _FaceObservation:
    patch = FacePatch(chunk.planes[0][frame_index], chunk.frame_to_plane[0] @ pose)
    cheek_color = measure_cheek_color(chunk, frame_index, pose)
    return _FaceObservation(float(chunk.time_s[frame_index]), pose, patch, cheek_color)


def _compute_next_difference(observation: _FaceObservation, chunk: CropChunk, frame_index: int) -> float | None:
    """Return the motion-compensated difference from frame `frame_index` to the next, or None at the end of `chunk`."""
    if frame_index + 1 == len(chunk.time_s):
        return None
    luma = chunk.planes[0][frame_index + 1]
    face_to_luma = chunk.frame_to_plane[0] @ observation.pose
    motion = FlowReference(observation.patch).estimate_motion(FacePatch(luma, face_to_luma))
    next_patch = FacePatch(luma, face_to_luma @ motion)
    return compute_median_absolute_difference(next_patch.thumbnail, observation.patch.thumbnail)


class _Tracklet:
    """A sequence of frames through which one face is tracked continuously."""

    def __init__(self, first_observation: _FaceObservation, chunk: CropChunk) -> None:
        self._previous = first_observation  # The last accepted observation.
        self._previous_difference = 0.0
        self._is_lost = False  # The last frame was rejected.
        self._is_cut = False
        self.reference = FlowReference(first_observation.patch)
        self.key_frame_patch = first_observation.patch  # Of the last key frame.
        self.appearance = Appearance(chunk)
        self.times_s: list[float] = []
        self._poses: list[np.ndarray] = []
        self.confirmed_frame_count = 0  # Frames up to the last one that matched `key_frame_patch`.
        self.key_times_s: list[float] = []
        self.key_landmarks: list[np.ndarray] = []
        self._corrections: list[np.ndarray] = []  # At each key frame: `flow_pose @ correction == landmark_pose`.

    def track_face(self, chunk: CropChunk, frame_index: int) -> _FaceObservation:
        """Return the face in frame `frame_index` of `chunk`, located by optical flow from the previous pose."""
        luma = chunk.planes[0][frame_index]
        frame_to_luma = chunk.frame_to_plane[0]
        pose = self._previous.pose
        patch = FacePatch(luma, frame_to_luma @ pose)
        if patch.compute_correlation(self._previous.patch) < _TEMPLATE_SEARCH_NCC_THRESHOLD:
            pose = pose @ self._previous.patch.match_template(luma, frame_to_luma @ pose)
            patch = FacePatch(luma, frame_to_luma @ pose)
        pose = pose @ self.reference.estimate_motion(patch)
        if patch.compute_correlation(self.reference.patch) < _REFRESH_NCC_THRESHOLD:
            return _observe_face(chunk, frame_index, pose)
        cheek_color = measure_cheek_color(chunk, frame_index, pose)
        return _FaceObservation(float(chunk.time_s[frame_index]), pose, patch, cheek_color)

    def check_continuity(
        self, observation: _FaceObservation, chunk: CropChunk, frame_index: int, min_correlation: float
    ) -> bool:
        """Return whether `observation` continues this tracklet, and update the state of cut detection.

        A cut is detected at the first frame that deviates, and is revoked if the face reappears unchanged.
        """
        difference = compute_median_absolute_difference(observation.patch.thumbnail, self._previous.patch.thumbnail)
        if self._is_cut or not self._is_lost:
            color_change = observation.cheek_color - self._previous.cheek_color
            self._is_cut = is_abrupt_change(difference, self._previous_difference, color_change) and (
                self._is_cut
                or is_isolated_change(difference, _compute_next_difference(observation, chunk, frame_index))
            )
        self._is_lost = (
            self._is_cut
            or observation.time_s - self._previous.time_s > _TRACKLET_TIMEOUT_S
            or observation.patch.compute_correlation(self.reference.patch) < min_correlation
        )
        if not self._is_lost:
            self._previous_difference = difference
        return not self._is_lost

    def recover_face(self, chunk: CropChunk, landmark_pose: np.ndarray) -> _FaceObservation | None:
        """Return the face at `landmark_pose` in the first frame of `chunk`, or None after a cut or a long gap."""
        if self._is_cut or chunk.time_s[0] - self._previous.time_s > _MAX_RECOVERY_GAP_S:
            return None
        self._is_lost = False
        correction = np.mean(self._corrections[-_RECOVERY_KEY_FRAME_COUNT:], axis=0)
        return _observe_face(chunk, 0, landmark_pose @ np.linalg.inv(correction))

    def add_frame(self, observation: _FaceObservation, min_correlation: float) -> None:
        self._previous = observation
        self.times_s.append(observation.time_s)
        self._poses.append(observation.pose)
        if observation.patch.compute_correlation(self.reference.patch) < _REFERENCE_RESET_NCC_THRESHOLD:
            self.reference = FlowReference(observation.patch)
        if observation.patch.compute_correlation(self.key_frame_patch) >= min_correlation:
            self.confirmed_frame_count = len(self.times_s)
            self.appearance.add_frame(observation.patch.thumbnail, observation.cheek_color)

    def add_key_frame(self, observation: _FaceObservation, points: np.ndarray) -> None:
        """Record the landmarks `points`, shape (68, 2), and their correction to the pose of `observation`."""
        self.key_frame_patch = observation.patch
        self.key_times_s.append(observation.time_s)
        self.key_landmarks.append(points)
        self._corrections.append(np.linalg.solve(observation.pose, fit_face_transform(points)))

    def compute_corrected_poses(self, smooth_s: float) -> np.ndarray:
        """Return the flow poses times the smoothed landmark corrections, shape (confirmed_frame_count, 2, 3)."""
        key_times_s = np.array(self.key_times_s)
        corrections = np.array(self._corrections).reshape(-1, 9)
        kernels = (np.exp(-0.5 * ((key_times_s - center_s) / smooth_s) ** 2) for center_s in key_times_s)
        smoothed = np.array([kernel @ corrections / kernel.sum() for kernel in kernels])
        interpolated = np.column_stack([np.interp(self.times_s, key_times_s, column) for column in smoothed.T])
        return (np.array(self._poses) @ interpolated.reshape(-1, 3, 3))[: self.confirmed_frame_count, :2]


def _predict_key_frame_landmarks(chunk: CropChunk, box: FaceBox) -> np.ndarray:
    """Return the landmarks of the face at `box` in the first frame of `chunk`, in frame pixels, shape (68, 2)."""
    frame_to_luma = chunk.frame_to_plane[0]
    scale, offset = frame_to_luma[0, 0], frame_to_luma[:2, 2]
    x, y, _ = frame_to_luma @ [box.x, box.y, 1]
    return (predict_landmarks(chunk.planes[0][0], FaceBox(x, y, box.size * scale)) - offset) / scale


def _update_at_detection(
    tracklet: _Tracklet | None,
    chunk: CropChunk,
    box: FaceBox,
    observation: _FaceObservation | None,
    params: AlignParams,
) -> tuple[_Tracklet, _FaceObservation]:
    """Process the first frame of `chunk`, where the detector found `box`, and make it a key frame if one is due.

    `observation` is the result of optical flow, or None if that failed. Returns `tracklet`, or a new one if it cannot
    be continued, and the face in that frame.
    """
    if tracklet and observation:
        has_recent_key_frame = observation.time_s - tracklet.key_times_s[-1] < params.landmarks_every_s
        if (
            has_recent_key_frame
            and observation.patch.compute_correlation(tracklet.key_frame_patch) >= _REFRESH_NCC_THRESHOLD
        ):
            return tracklet, observation
    points = _predict_key_frame_landmarks(chunk, box)
    landmark_pose = fit_face_transform(points)
    if observation is None or np.abs(np.linalg.solve(observation.pose, landmark_pose) - np.eye(3)).max() > _MAX_DRIFT:
        observation = tracklet.recover_face(chunk, landmark_pose) if tracklet else None
    if tracklet is None or observation is None:
        observation = _observe_face(chunk, 0, landmark_pose)
        tracklet = _Tracklet(observation, chunk)
    elif observation.patch.compute_correlation(tracklet.reference.patch) < _REFRESH_NCC_THRESHOLD:
        tracklet.reference = FlowReference(observation.patch)
    tracklet.add_key_frame(observation, points)
    tracklet.appearance.add_key_frame(chunk, observation.pose)
    return tracklet, observation


def _build_tracklets(chunks: Iterable[CropChunk], params: AlignParams) -> list[_Tracklet]:
    tracklets: list[_Tracklet] = []
    tracklet = None
    for chunk in chunks:
        if chunk.is_discontinuity:
            tracklet = None
        for frame_index in range(len(chunk.time_s)):
            observation = None
            if tracklet:
                observation = tracklet.track_face(chunk, frame_index)
                if not tracklet.check_continuity(observation, chunk, frame_index, params.min_likeness):
                    observation = None
            if frame_index == 0 and chunk.box:
                tracklet, observation = _update_at_detection(tracklet, chunk, chunk.box, observation, params)
                if not tracklet.times_s:
                    tracklets.append(tracklet)
            if tracklet and observation:
                tracklet.add_frame(observation, params.min_likeness)
    return tracklets


def align_face(chunks: Iterable[CropChunk], params: AlignParams) -> Alignment:
    """Estimate the pose of the main person's face in each frame of `chunks`, the crops of one track, with `params`.

    A frame is included if tracking is continuous through it, and it lies between two frames that match a detected face.
    """
    tracklets = _build_tracklets(chunks, params)
    confirmed_times_s = [tracklet.times_s[: tracklet.confirmed_frame_count] for tracklet in tracklets]
    appearances = [tracklet.appearance for tracklet in tracklets]
    is_main = find_main_person(appearances)
    other_person_times_s = compress(confirmed_times_s, find_other_people(appearances, is_main))
    main_tracklets = list(compress(tracklets, is_main))
    return Alignment(
        time_s=np.concatenate(list(compress(confirmed_times_s, is_main))),
        run=np.repeat(np.arange(len(main_tracklets)), [tracklet.confirmed_frame_count for tracklet in main_tracklets]),
        to_frame=np.concatenate([tracklet.compute_corrected_poses(params.smooth_s) for tracklet in main_tracklets]),
        key_time_s=np.concatenate([tracklet.key_times_s for tracklet in main_tracklets]),
        landmarks=np.concatenate([tracklet.key_landmarks for tracklet in main_tracklets]).astype(np.float32),
        other_person_s=np.concatenate([[], *other_person_times_s]),
    )
