"""Face tracking by detection, a few times per second, with a separate track for each face."""

import math
from dataclasses import dataclass

import cv2

from kinpipe.video.face_detection import MIN_DETECTABLE_FACE_PX, FaceBox, detect_faces
from kinpipe.video.planes import PlanarFrame, Rect

_MAX_UPSCALE = 1.75  # Makes faces down to 45 px wide detectable.
_MAX_SCAN_PIXEL_COUNT = 6.5e6
_SEARCH_PIXELS_PER_S = 1e6  # Budget for full-frame scans per second of video, while no face is tracked.
_LARGER_FACE_SEARCH_PIXELS_PER_S = 1.2e5  # The same budget while a face is tracked.
_MIN_SWITCH_SIZE_RATIO = 1.25  # The tracker switches to a face that is this many times as wide as the current one.
_REDETECTION_THRESHOLD = -0.4  # A lower detection score suffices at the position of a tracked face.
_TRACK_TIMEOUT_S = 2.0  # A track is still cropped for this long after its last detection.
_MATCH_RADIUS = 0.7  # Face widths. A detection within this distance can belong to the same track.
_MAX_MATCH_SIZE_RATIO = 1.5  # Between the widths of a track and of a detection that belongs to it.


@dataclass
class Track:
    """The detections of one face."""

    track_id: int
    box: FaceBox  # Updated by template matching between detections, so a passing hand can displace it.
    detection_time_s: float  # Of the last detection.
    detected_box: FaceBox  # At `detection_time_s`.
    area_integral: float = 0.0  # Face area integrated over time, in px^2 s. The main face has the largest.

    def matches_box(self, box: FaceBox) -> bool:
        """Return whether the detection `box` has about the position and size of this track."""
        distance = min(math.hypot(box.x - other.x, box.y - other.y) for other in (self.box, self.detected_box))
        is_near = distance < _MATCH_RADIUS * self.box.size
        return is_near and 1 / _MAX_MATCH_SIZE_RATIO < box.size / self.box.size < _MAX_MATCH_SIZE_RATIO


def _detect_in_region(frame: PlanarFrame, rect: Rect, scale: float, threshold: float = 0.0) -> list[FaceBox]:
    """Run the detector on the region `rect` resized by `scale`, and return its boxes in frame pixels."""
    width, height = round(rect.width * scale), round(rect.height * scale)
    if min(width, height) < MIN_DETECTABLE_FACE_PX / 4:
        return []
    padding = (
        MIN_DETECTABLE_FACE_PX // 8 * (rect.x == 0 or rect.x + rect.width == frame.width)
    )  # For a face at the frame's edge.
    luma = cv2.copyMakeBorder(frame.crop_plane(0, rect, width, height), *[padding] * 4, cv2.BORDER_REPLICATE)
    return [
        FaceBox(rect.x + (box.x - padding) / scale, rect.y + (box.y - padding) / scale, box.size / scale)
        for box in detect_faces(luma, threshold)
    ]


def compute_crop_rect(frame: PlanarFrame, box: FaceBox, radius: float, grid_px: int) -> Rect:
    """Return the region around `box`, clipped to `frame`.

    Args:
        frame: The frame that bounds the region.
        box: The face, in frame pixels.
        radius: Distance from the center of `box` to each edge, in face widths.
        grid_px: Every edge is a multiple of this many pixels.
    """

    def compute_extent(center: float, frame_side: int) -> tuple[int, int]:
        cell_count = frame_side // grid_px
        start = min(max(0, math.floor((center - radius * box.size) / grid_px)), cell_count - 1)
        stop = max(min(cell_count, math.ceil((center + radius * box.size) / grid_px)), start + 1)
        return start * grid_px, (stop - start) * grid_px

    x, width = compute_extent(box.x, frame.width)
    y, height = compute_extent(box.y, frame.height)
    return Rect(x, y, width, height)


class FaceTracker:
    """Tracks the largest face in view. A detection elsewhere starts a new track, which prevents identity switches."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._active_track: Track | None = None
        self._search_time_s_by_scale: dict[float, float] = {}
        self._larger_face_search_time_s = -math.inf

    def update_tracks(self, frame: PlanarFrame, time_s: float, predicted_box: FaceBox | None = None) -> Track | None:
        """Run the detector on `frame`, and return the track to crop from now on, or None if there is none.

        Args:
            frame: The frame to search.
            time_s: Its time. The track's `detection_time_s` equals this if the face was detected in `frame`.
            predicted_box: The estimated position of the active track, if it has moved since the last call.
        """
        if self._active_track and predicted_box:
            self._active_track.box = predicted_box
        box = self._redetect_active_face(frame)
        box = self._search_frame(frame, time_s) if box is None else self._find_larger_face(frame, time_s, box) or box
        if box is not None:
            self._active_track = self._assign_detection(box, time_s)
        track = self._active_track
        return track if track and time_s - track.detection_time_s <= _TRACK_TIMEOUT_S else None

    def _assign_detection(self, box: FaceBox, time_s: float) -> Track:
        """Add `box` to the most recently detected track that matches it, or to a new track, and return that track."""
        tracks_by_recency = sorted(self.tracks, key=lambda track: -track.detection_time_s)
        track = next((track for track in tracks_by_recency if track.matches_box(box)), None)
        if track is None:
            track = Track(len(self.tracks), box, time_s, box)
            self.tracks.append(track)
        track.area_integral += box.size**2 * min(time_s - track.detection_time_s + 1e-3, _TRACK_TIMEOUT_S)
        track.box = track.detected_box = box
        track.detection_time_s = time_s
        return track

    def _redetect_active_face(self, frame: PlanarFrame) -> FaceBox | None:
        if (track := self._active_track) is None:
            return None
        scale = 1.1 * MIN_DETECTABLE_FACE_PX / track.box.size
        region = compute_crop_rect(frame, track.box, _MATCH_RADIUS, 1)
        return next(filter(track.matches_box, _detect_in_region(frame, region, scale, _REDETECTION_THRESHOLD)), None)

    def _search_frame(self, frame: PlanarFrame, time_s: float) -> FaceBox | None:
        """Return the largest face at the coarsest level of an image pyramid that has one.

        Coarse levels find large faces cheaply. Finer levels are scanned less often, to stay within the budget.
        """
        full_rect = Rect(0, 0, frame.width, frame.height)
        pixel_count = frame.width * frame.height
        if frame.crop_plane(0, full_rect, 32, 32).std() < 0.5:  # A blank frame, as before a fade-in.
            return None
        coarsest_level = math.floor(math.log2(min(frame.width, frame.height) / (1.5 * MIN_DETECTABLE_FACE_PX)))
        for scale in [*(2.0**-level for level in range(coarsest_level, -1, -1)), _MAX_UPSCALE]:
            scan_pixel_count = pixel_count * scale**2
            elapsed_s = time_s - self._search_time_s_by_scale.get(scale, -math.inf)
            if scan_pixel_count > _MAX_SCAN_PIXEL_COUNT or elapsed_s < scan_pixel_count / _SEARCH_PIXELS_PER_S:
                break
            self._search_time_s_by_scale[scale] = time_s
            if boxes := _detect_in_region(frame, full_rect, scale):
                self._larger_face_search_time_s = time_s
                return max(boxes, key=lambda box: box.size)
        return None

    def _find_larger_face(self, frame: PlanarFrame, time_s: float, box: FaceBox) -> FaceBox | None:
        """Return a face elsewhere that is clearly larger than `box`: the subject may appear after a bystander."""
        scale = MIN_DETECTABLE_FACE_PX / (_MIN_SWITCH_SIZE_RATIO * box.size)
        search_interval_s = frame.width * frame.height * scale**2 / _LARGER_FACE_SEARCH_PIXELS_PER_S
        if time_s - self._larger_face_search_time_s < min(max(search_interval_s, 1.0), 4.0):
            return None
        self._larger_face_search_time_s = time_s
        larger_boxes = [
            other
            for other in _detect_in_region(frame, Rect(0, 0, frame.width, frame.height), scale)
            if math.hypot(other.x - box.x, other.y - box.y) > _MATCH_RADIUS * box.size
            and other.size >= _MIN_SWITCH_SIZE_RATIO * box.size
        ]
        return max(larger_boxes, key=lambda other: other.size, default=None)
