"""The public clips of real people that the benchmarks use, and which people were held out before any tuning.

Paths are `owner/repository/path` on GitHub, under a directory outside this project. The clips belong to their authors.
"""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from kinpipe.datasets.synthetic.camera import write_video


class StillFace(NamedTuple):
    """A clip of a person who sits still, and its reference heart rate."""

    path: str
    bpm: float  # Over the whole clip: the spectral peak on which GREEN, POS and CHROM agree.
    held_out: bool


_GRID_BPM = {"bbaf2n": 87, "lbbc2a": 87, "lrwp9a": 78, "lwbsza": 93, "pwij3p": 56, "sbia1a": 103, "sbwe5n": 97}
STILL_FACES = {
    "face": StillFace("hbenbel/Eulerian-Video-Magnification/data/face.mp4", 53, held_out=False),
    "rest": StillFace("MartinChristiaan/PythonVideoPulserateV2/recording_rest", 64, held_out=False),
    "face2": StillFace("hbenbel/Eulerian-Video-Magnification/data/face2.mp4", 55, held_out=False),
    "naber": StillFace("marnixnaber/rPPG/rPPG_video.mp4", 76, held_out=True),
    # The speakers of the GRID corpus for whom the three methods agree within 4 bpm. They sit still and speak, for 3 s.
    **{
        name: StillFace(f"rizkiarm/LipNet/evaluation/samples/GRID/{name}.mpg", bpm, held_out=True)
        for name, bpm in _GRID_BPM.items()
    },
}

_PORTRAIT = "KwaiVGI/LivePortrait/assets/examples"
_MEAD = "filby89/spectre/samples/MEAD"
_EAMM = "jixinya/EAMM/test"
# No person is in both lists.
TALKERS = {
    "tuning": [
        *(f"{_PORTRAIT}/driving/d{number}.mp4" for number in (0, 3, 9, 10, 12, 14, 18)),
        *(f"{_PORTRAIT}/source/s{number}.mp4" for number in (18, 32)),
        f"{_MEAD}/M003_level_1_disgusted_015.mp4",
        f"{_MEAD}/M026_level_3_disgusted_018.mp4",
        f"{_MEAD}/W036_level_3_happy_007.mp4",
        f"{_EAMM}/video/happy.mp4",
        f"{_EAMM}/video/disgusted.mp4",
    ],
    "held-out": [
        *(f"{_PORTRAIT}/driving/d{number}.mp4" for number in (6, 11, 13, 19, 20)),
        *(f"{_PORTRAIT}/source/s{number}.mp4" for number in (20, 29)),
        f"{_MEAD}/M030_level_3_angry_016.mp4",
        f"{_MEAD}/W023_level_2_surprised_010.mp4",
        f"{_MEAD}/W040_level_3_happy_029.mp4",
        *(f"{_EAMM}/video/{mood}.mp4" for mood in ("contempt", "fear", "sad", "surprised")),
    ],
}

# The codec and its options.
QUALITIES = {
    "lossless": ("libx264", {"qp": "0", "preset": "ultrafast"}),
    "crf23": ("libx264", {"crf": "23", "x264-params": "cpu-independent=1"}),
    "mpeg4": ("mpeg4", {"b": "300k"}),
}
_WEBCAM_FPS = Fraction(30)  # Of the one clip that is a directory of frames. Its timestamps agree to 0.1%.
_MAX_SIDE_PX = 720  # Larger clips are downscaled, to limit the size of their lossless copies.


def read_clip(path: Path) -> tuple[list[np.ndarray], Fraction]:
    """Return the RGB frames of the video or frame directory `path`, of even width and height, and the frame rate."""
    if path.is_dir():
        files = sorted(path.glob("*.png"), key=lambda file: int(file.stem))
        return [cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in files], _WEBCAM_FPS
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        scale = min(1, _MAX_SIDE_PX / max(stream.codec_context.width, stream.codec_context.height))
        size = [round(side * scale / 2) * 2 for side in (stream.codec_context.width, stream.codec_context.height)]
        images = (frame.to_ndarray(format="rgb24") for frame in container.decode(stream))
        fps = Fraction(float(stream.average_rate or 0)).limit_denominator(100)
        return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images], fps


def write_clip(path: Path, images: Iterable[np.ndarray], fps: Fraction, quality: str) -> Path:
    """Encode the RGB `images` at `fps` with the codec `QUALITIES[quality]`, and return `path`."""
    write_video(path, images, fps, *QUALITIES[quality])
    return path
