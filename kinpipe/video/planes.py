"""Zero-copy access to the planes of a decoded frame in display orientation, and YUV to RGB conversion."""

import re
from functools import cache
from typing import NamedTuple

import av
import cv2
import numpy as np

cv2.setNumThreads(1)

TILES_PER_SIDE = 12  # The grid is fine enough to find background in the corners of a close-up.
_TILE_SAMPLE_COUNT = 30_000  # Pixels read per plane. The noise of their mean is 1% of a faint flicker.
_MAX_PIXEL_ASPECT = 4.0  # No camera's pixels are further from square.
_PLANAR_YUV_FORMAT = re.compile(r"yuv[ja]?4\d\dp(?:(9|10|12|14|16)le)?")
_BT601, _BT709, _BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # Luma coefficients (Kr, Kb).
# By FFmpeg's AVColorSpace.
_LUMA_COEFFICIENTS = {1: _BT709, 4: _BT601, 5: _BT601, 6: _BT601, 7: _BT709, 9: _BT2020, 10: _BT2020}
_FULL_COLOR_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG.


class Rect(NamedTuple):
    """A rectangle in pixels of the full-size frame, in display orientation."""

    x: int
    y: int
    width: int
    height: int


@cache
def compute_yuv_to_rgb_matrix(luma_coefficients: tuple[float, float], is_full_range: bool) -> np.ndarray:
    """Return the affine transform from 8-bit YUV to RGB in [0, 255], shape (3, 4).

    Args:
        luma_coefficients: The weights (Kr, Kb) of red and blue in luma.
        is_full_range: Whether luma spans 0 to 255, as opposed to 16 to 235.
    """
    kr, kb = luma_coefficients
    luma = np.array([kr, 1 - kr - kb, kb])
    rgb_to_yuv = np.stack([luma, ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)])
    range_scale = np.ones(3) if is_full_range else np.array([219, 224, 224]) / 255
    linear = np.linalg.inv(rgb_to_yuv * range_scale[:, None])
    return np.column_stack([linear, -linear @ [0 if is_full_range else 16, 128, 128]])


def downsample_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize a single-channel `image` to shape (`height`, `width`).

    It is halved repeatedly first, because OpenCV downsamples by 2 ten times faster than by any other factor.
    """
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half_height, half_width = image.shape[0] // 2, image.shape[1] // 2
        even_image = image[: 2 * half_height, : 2 * half_width]
        image = cv2.resize(even_image, (half_width, half_height), interpolation=cv2.INTER_AREA)
    return image if image.shape == (height, width) else cv2.resize(image, (width, height))


class DisplayTransform(NamedTuple):
    """Maps a stored frame to the displayed one: transpose, then flip, then scale to `width` by `height` pixels."""

    width: int
    height: int
    is_transposed: bool = False
    x_step: int = 1  # -1 flips horizontally.
    y_step: int = 1  # -1 flips vertically.

    def to_display_orientation(self, stored_plane: np.ndarray) -> np.ndarray:
        """Return a transposed and flipped view of the 2-D `stored_plane`."""
        return (stored_plane.T if self.is_transposed else stored_plane)[:: self.y_step, :: self.x_step]

    def to_stored_orientation(self, displayed_plane: np.ndarray) -> np.ndarray:
        """Return a view of the 2-D `displayed_plane` that inverts `to_display_orientation`."""
        unflipped_plane = displayed_plane[:: self.y_step, :: self.x_step]
        return unflipped_plane.T if self.is_transposed else unflipped_plane


def compute_display_transform(
    frame: av.VideoFrame, pixel_aspect: float, previous: DisplayTransform | None
) -> DisplayTransform:
    """Return the display transform of `frame`.

    Args:
        frame: A decoded frame. Its display matrix gives the orientation if `previous` is None.
        pixel_aspect: Pixel width divided by pixel height.
        previous: The transform of the preceding frames, or None for the first frame. After a change of resolution,
            the frame keeps that orientation and is scaled to fit that size.
    """
    display = previous or DisplayTransform(0, 0)
    if previous is None and (matrix := frame.side_data.get("DISPLAYMATRIX")):
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # The linear part is [[a, b], [c, d]].
        is_transposed = abs(b) > abs(a)
        x_scale, y_scale = (c, b) if is_transposed else (a, d)
        display = DisplayTransform(0, 0, is_transposed, -1 if x_scale < 0 else 1, -1 if y_scale < 0 else 1)
    width = frame.width * float(np.clip(pixel_aspect, 1 / _MAX_PIXEL_ASPECT, _MAX_PIXEL_ASPECT))
    height = float(frame.height)
    if display.is_transposed:
        width, height = height, width
    scale = min(previous.width / width, previous.height / height) if previous else 1
    return display._replace(width=round(width * scale), height=round(height * scale))


class TileIntegral(NamedTuple):
    """The integral image of one plane, sampled at the corners of the tile grid."""

    corners: np.ndarray  # (TILES_PER_SIDE + 1, TILES_PER_SIDE + 1)
    areas: np.ndarray  # (TILES_PER_SIDE, TILES_PER_SIDE), the divisors that convert tile sums to 8-bit means.


class PlanarFrame:
    """A frame as three planes: Y, U and V, or G, B and R for an RGB source. The first plane is used as luma.

    Attributes:
        width: Display width in pixels.
        height: Display height in pixels.
        to_rgb: Affine transform from plane values to RGB, shape (3, 4).
    """

    def __init__(self, frame: av.VideoFrame, display: DisplayTransform) -> None:
        format_name = frame.format.name
        if frame.format.is_rgb or frame.format.has_palette:
            frame = frame.reformat(format="gbrp")
            self.to_rgb = np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]])
        else:
            default_coefficients = _BT709 if min(frame.width, frame.height) >= 720 else _BT601  # As players assume.
            coefficients = _LUMA_COEFFICIENTS.get(frame.colorspace, default_coefficients)
            is_full_range = frame.color_range == _FULL_COLOR_RANGE or format_name.startswith("yuvj")
            self.to_rgb = compute_yuv_to_rgb_matrix(coefficients, is_full_range)
            if not _PLANAR_YUV_FORMAT.fullmatch(format_name):
                frame = frame.reformat(format="yuv444p")
        format_match = _PLANAR_YUV_FORMAT.fullmatch(frame.format.name)
        self._bit_depth = int(format_match[1] or 8) if format_match else 8
        self._frame = frame  # Owns the buffers that the planes are views of.
        self._display = display
        # Multiples of 4 keep subsampled chroma aligned with luma.
        self.width, self.height = display.width // 4 * 4, display.height // 4 * 4
        self._planes = []
        for plane in frame.planes[:3]:
            pixels = np.frombuffer(plane, "u1" if self._bit_depth == 8 else "<u2")  # type: ignore[call-overload]
            pixels = pixels.reshape(plane.height, -1)[:: -1 if plane.line_size < 0 else 1, : plane.width]
            self._planes.append(display.to_display_orientation(pixels))

    @property
    def chroma_subsampling(self) -> int:
        """Luma pixels per chroma sample, along the more subsampled axis."""
        luma, chroma = self._planes[:2]
        return round(max(luma.shape[0] / chroma.shape[0], luma.shape[1] / chroma.shape[1]))

    def crop_plane(self, plane_index: int, rect: Rect, width: int, height: int) -> np.ndarray:
        """Return the region `rect` of plane `plane_index` as uint8, resized to shape (`height`, `width`).

        The result is in display orientation, and may be a view of the frame.
        """
        plane = self._planes[plane_index]
        display = self._display
        y_scale, x_scale = plane.shape[0] / display.height, plane.shape[1] / display.width
        top, left = int(rect.y * y_scale), int(rect.x * x_scale)
        bottom, right = top + max(1, int(rect.height * y_scale)), left + max(1, int(rect.width * x_scale))
        stored_size = (height, width) if display.is_transposed else (width, height)
        # Resizing is faster in the stored orientation, which is the memory order.
        crop = downsample_image(display.to_stored_orientation(plane[top:bottom, left:right]), *stored_size)
        if self._bit_depth > 8:
            crop = cv2.convertScaleAbs(crop, alpha=2.0 ** (8 - self._bit_depth))
        return display.to_display_orientation(crop)

    def compute_tile_integrals(self) -> list[TileIntegral]:
        """Return each plane's integral image on a tile grid over the whole frame, from uniformly subsampled rows."""
        integrals = []
        for plane in self._planes:
            stored_plane = self._display.to_stored_orientation(plane)
            rows, corner_indices, areas = _build_tile_grid(*stored_plane.shape, 2 ** (self._bit_depth - 8))
            samples = stored_plane[rows] if self._bit_depth == 8 else stored_plane[rows].astype(np.float32)
            integrals.append(TileIntegral(cv2.integral(samples).take(corner_indices), areas))
        return integrals


def compute_tile_means(integrals: list[list[TileIntegral]], display: DisplayTransform) -> np.ndarray:
    """Return the mean plane values of each tile, shape (frame_count, TILES_PER_SIDE, TILES_PER_SIDE, 3).

    Args:
        integrals: `PlanarFrame.compute_tile_integrals` of each frame. A batch takes little longer than one frame.
        display: The orientation of the result.
    """
    corners = np.array([[plane.corners for plane in frame] for frame in integrals])
    areas = np.array([[plane.areas for plane in frame] for frame in integrals])
    means = np.diff(np.diff(corners, axis=2), axis=3) / areas
    oriented_means = [[display.to_display_orientation(plane) for plane in frame] for frame in means]
    return np.array(oriented_means, np.float32).transpose(0, 2, 3, 1)


@cache
def _build_tile_grid(height: int, width: int, value_scale: int) -> tuple[slice, np.ndarray, np.ndarray]:
    """Return the rows to sample, the flat indices of the tile corners in their integral image, and the tile areas.

    The areas are multiplied by `value_scale`, the size of one 8-bit level at the plane's bit depth.
    """
    stride = max(1, min(height * width // _TILE_SAMPLE_COUNT, height // (2 * TILES_PER_SIDE)))
    rows = slice(stride // 2, None, stride)
    row_edges, column_edges = (
        np.linspace(0, size, TILES_PER_SIDE + 1).round().astype(int) for size in (len(range(height)[rows]), width)
    )
    areas = np.maximum(np.outer(np.diff(row_edges), np.diff(column_edges)), 1) * value_scale
    return rows, row_edges[:, None] * (width + 1) + column_edges, areas
