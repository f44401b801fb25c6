"""Benchmark videos of any resolution, from a rescaled real clip or a synthetic face."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from kinpipe.datasets.synthetic.camera import CameraSensor, composite_portrait, write_h264
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait

# Width, height, frame rate, and bit rate in Mbit/s.
FORMATS = {"1080p50": (1920, 1080, 50, 12), "720p30": (1280, 720, 30, 4), "480p30": (640, 480, 30, 1.5)}


def _iter_source_images(source: Path | None, fps: int) -> Iterator[np.ndarray]:
    if source:
        with av.open(str(source)) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
            source_fps = float(container.streams.video[0].average_rate or fps)
        yield from (frames[int(index * source_fps / fps) % len(frames)] for index in itertools.count())
    portrait = render_portrait(FaceAppearance(), 250)
    for time_s in np.arange(10**6) / fps:
        scene = np.full((540, 540, 3), 120, np.float32)
        composite_portrait(
            scene, portrait, (270 + 8 * np.sin(2 * time_s), 270, 2 * np.sin(time_s)), 0.015 * np.sin(7.5 * time_s)
        )
        yield scene


def render_video(path: Path, format_name: str, duration_s: float, source: Path | None = None) -> Path:
    """Write `duration_s` seconds of `source`, or of a synthetic face, to `path` in `format_name`, and return `path`.

    The image fills the frame's height and is padded with grey. Sensor noise makes the encoder use its full bit rate.
    """
    width, height, fps, megabits = FORMATS[format_name]
    sensor = CameraSensor((height, width, 3), 3, np.random.default_rng(0))

    def iter_frames() -> Iterator[np.ndarray]:
        scene = np.full((height, width, 3), 120, np.float32)
        for image in itertools.islice(_iter_source_images(source, fps), round(duration_s * fps)):
            image_width = min(width, image.shape[1] * height // image.shape[0])
            scene[:, (width - image_width) // 2 :][:, :image_width] = cv2.resize(image, (image_width, height))
            yield sensor(scene, np.ones(3))

    write_h264(path, iter_frames(), fps, {"b": f"{megabits}M"})
    return path


def _concatenate_packets(video: Path, path: Path, lengths: list[int | None]) -> Path:
    """Write to `path` the packets `[:length]` of `video` for each of `lengths`, without re-encoding."""
    with av.open(str(path), "w") as output:
        timestamp_offset = 0
        for index, length in enumerate(lengths):
            with av.open(str(video)) as container:
                source = container.streams.video[0]
                stream = output.streams.video[0] if index else output.add_stream_from_template(source)
                packets = [packet for packet in container.demux(source) if packet.size][:length]
                duration = sum(packet.duration or 0 for packet in packets)
                for packet in packets:
                    packet.pts = (packet.pts or 0) + timestamp_offset
                    packet.dts = (packet.dts or 0) + timestamp_offset
                    packet.stream = stream
                    output.mux(packet)
                timestamp_offset += duration
    return path


def repeat_video(video: Path, path: Path, repeat_count: int) -> Path:
    """Write `video` to `path` `repeat_count` times in a row, without re-encoding, and return `path`."""
    return _concatenate_packets(video, path, [None] * repeat_count)


def write_dataset(root: Path, video: Path, video_count: int) -> Path:
    """Write a data set of father-son pairs to `root`, with `video_count` copies of `video`, and return `root`.

    The copies differ in their last frames, since exact duplicates would be excluded.
    """
    root.mkdir(parents=True)
    for index in range(video_count):
        dropped_count, added_count = divmod(index, 8)
        _concatenate_packets(video, root / f"{index}.mp4", [-dropped_count or None, added_count])
    (root / "videos.csv").write_text("video,subject\n" + "".join(f"{n}.mp4,p{n}\n" for n in range(video_count)))
    links = "".join(f"p{n},p{n + 1},F-S\n" for n in range(0, video_count - 1, 2))
    (root / "kinship.csv").write_text("subject_a,subject_b,relation\n" + links)
    return root
