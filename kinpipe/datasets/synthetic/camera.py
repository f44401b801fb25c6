"""Renders a portrait with pulse, head motion, illumination and sensor noise, and encodes it as a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from kinpipe.datasets.synthetic.portrait import Portrait

cv2.setNumThreads(1)

# Without cpu-independent, the output of x264's SIMD code differs from run to run.
_DETERMINISTIC_X264_OPTIONS = {"preset": "veryfast", "x264-params": "cpu-independent=1"}
BLOOD_ABSORPTION_RGB = (
    np.array([0.33, 0.77, 0.53], np.float32) / 0.77
)  # Pulsatile absorption in RGB, relative to green.


def composite_portrait(
    scene: np.ndarray, portrait: Portrait, pose: tuple[float, float, float], absorption: float
) -> None:
    """Alpha-composite `portrait` into `scene`, in place.

    Args:
        scene: Float RGB image, shape (height, width, 3).
        portrait: The head to draw.
        pose: The x and y of its centre in pixels, and its rotation in degrees.
        absorption: The fraction of green light that the pulse absorbs in this frame.
    """
    height, width = portrait.opacity.shape
    x, y, degrees = pose
    left, top = max(0, int(x - 0.65 * width)), max(0, int(y - 0.6 * height))
    patch = scene[top : max(0, int(y + 0.6 * height)), left : max(0, int(x + 0.65 * width))]
    if not patch.size:
        return
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    matrix[:, 2] += (x - left - width / 2, y - top - height / 2)
    modulated = portrait.colour * cv2.merge(
        [1 - absorption * strength * portrait.skin for strength in BLOOD_ABSORPTION_RGB.tolist()]
    )
    colour, opacity = (cv2.warpAffine(layer, matrix, patch.shape[1::-1]) for layer in (modulated, portrait.opacity))
    patch[:] = patch * cv2.merge([1 - opacity] * 3) + colour


class CameraSensor:
    """A camera sensor for frames of `shape`, with Gaussian noise of standard deviation `noise_std`, drawn by `rng`."""

    def __init__(self, shape: tuple[int, ...], noise_std: float, rng: np.random.Generator) -> None:
        self._rng = rng
        self._noise_buffer = noise_std * rng.standard_normal(2 * int(np.prod(shape)), np.float32)

    def __call__(self, scene: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """Return `scene` multiplied by each channel's `gain`, with noise added, quantized to 8 bits."""
        start = self._rng.integers(scene.size)
        noise = self._noise_buffer[start : start + scene.size].reshape(scene.shape)
        return cv2.add(cv2.transform(scene, np.diag(gain)), noise, dtype=cv2.CV_8U)


def write_h264(path: Path, images: Iterable[np.ndarray], fps: int, options: dict[str, str]) -> None:
    """Write the RGB `images` to `path` at `fps`, as reproducible H.264 with the x264 `options`."""
    write_video(path, images, Fraction(fps), "libx264", {**_DETERMINISTIC_X264_OPTIONS, **options})


def write_video(path: Path, images: Iterable[np.ndarray], fps: Fraction, codec: str, options: dict[str, str]) -> None:
    """Write the RGB `images` to `path` at `fps`, with the FFmpeg encoder `codec` and its `options`."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.thread_count = 1
        stream.codec_context.colorspace = 6  # BT.601, which FFmpeg uses to convert the frames.
        for frame_index, image in enumerate(images):
            if frame_index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
