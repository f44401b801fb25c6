"""A data set of videos with corruption, irregular timing, display transforms or interference, and expected results."""

from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np

from kinpipe.datasets.synthetic.camera import composite_portrait
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait
from tests.helpers.media import (
    BPM,
    add_audio_stream,
    make_timestamps,
    mux_silence,
    render_frames,
    simulate_pulse,
    write_face_video,
    write_video,
)

TIMES_S = make_timestamps(5)
CORRUPT_FRAME_INDICES = range(85, 100)  # From the modified packet to the next key frame.
_ONE_SECOND_GOP = {"g": "25"}


class VideoCase(NamedTuple):
    """The expected result for one video, and the frame rate that must be specified for it."""

    bpm: float | None = BPM
    reason_code: str = ""  # Where no heart rate is expected.
    fps: str = ""
    is_corrupt: bool | None = False  # None if either result is valid.


def _iter_video_packets(container):
    return (packet for packet in container.demux(video=0) if packet.size)


def remux_video(input_path, output_path, transform_packet):
    """Copy a video stream through `transform_packet(index, packet)`, which returns a packet, or None to drop it."""
    with av.open(str(input_path)) as input_container, av.open(str(output_path), "w") as output_container:
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        for index, packet in enumerate(_iter_video_packets(input_container)):
            if (output_packet := transform_packet(index, packet)) is not None:
                output_packet.stream = stream
                output_container.mux(output_packet)
    return output_path


def _make_packet_transform(packet_index, transform_bytes):
    """Return a transform that replaces the bytes of one packet, or drops it if `transform_bytes` is None."""

    def transform_packet(index, packet):
        if index != packet_index:
            return packet
        if transform_bytes is None:
            return None
        replacement = av.Packet(transform_bytes(bytes(packet)))
        for attribute in ("pts", "dts", "time_base", "duration"):
            setattr(replacement, attribute, getattr(packet, attribute))
        return replacement

    return transform_packet


def _randomize_middle_bytes(data):
    middle = len(data) // 2
    return data[:middle] + np.random.default_rng(1).integers(1, 255, 60, "u1").tobytes() + data[middle + 60 :]


def _set_timestamps_in_decoding_order(index, packet):
    packet.pts = packet.dts = round(index / 25 / packet.time_base)
    return packet


def _add_watermark(images, watermark_id):
    """Return `images` with a distinct corner in the first one, so that the video is not excluded as a duplicate."""
    first_image = images[0].copy()
    first_image[:8, :8] = 20 * watermark_id
    return [first_image, *images[1:]]


def _write_corrupt_videos(root, temporary_directory, images):
    byte_transforms = {
        "corrupt-packet.mp4": _randomize_middle_bytes,
        "lost-packet.mp4": None,
        "invalid-packet.mp4": lambda data: b"\xff" * len(data),
    }
    for index, (name, transform_bytes) in enumerate(byte_transforms.items()):
        intact_path = write_video(
            temporary_directory / name, _add_watermark(images, index), TIMES_S, options=_ONE_SECOND_GOP
        )
        remux_video(intact_path, root / name, _make_packet_transform(CORRUPT_FRAME_INDICES[0], transform_bytes))
    truncated_path = write_video(root / "truncated.avi", images, TIMES_S, "mpeg4", options={"b": "3M"})
    truncated_path.write_bytes(truncated_path.read_bytes()[: int(0.8 * truncated_path.stat().st_size)])
    part_paths = [
        write_video(temporary_directory / f"{start_s}.ts", images[:70], TIMES_S[:70] + start_s, options=_ONE_SECOND_GOP)
        for start_s in (5000, 0)
    ]
    (root / "concatenated.mts").write_bytes(b"".join(path.read_bytes() for path in part_paths))
    single_gop_path = write_video(temporary_directory / "single-gop.mp4", images, TIMES_S)
    remux_video(single_gop_path, root / "unrecoverable.mp4", _make_packet_transform(30, None))
    return {
        **dict.fromkeys([*byte_transforms, "truncated.avi"], VideoCase(is_corrupt=True)),
        "concatenated.mts": VideoCase(is_corrupt=None),  # FFmpeg may flag the packet at the boundary.
        "unrecoverable.mp4": VideoCase(None, "damaged"),
    }


def _write_wmv_with_longer_audio(path, temporary_directory, images):
    video_only_path = write_video(temporary_directory / "video-only.asf", images, TIMES_S, "wmv2", options={"b": "4M"})
    with av.open(str(video_only_path)) as input_container, av.open(str(path), "w") as output_container:
        video_stream = output_container.add_stream_from_template(input_container.streams.video[0])
        audio_stream = add_audio_stream(output_container, "wmav2", {"b": "32k"})
        for packet in _iter_video_packets(input_container):
            packet.stream = video_stream
            output_container.mux(packet)
        mux_silence(output_container, audio_stream, 9)


def _write_frame_directories(root, images):
    patterns = {"numbered": "frame {}.png", "no-fps": "{:04d}.png", "timestamped": "Image{}.png"}
    for watermark_id, (name, pattern) in enumerate(patterns.items()):
        (root / name).mkdir()
        for index, image in enumerate(_add_watermark(images[:75], watermark_id)):
            number = 1392643993642815000 + 40_000_000 * index if name == "timestamped" else index
            cv2.imwrite(str(root / name / pattern.format(number)), image[..., ::-1])
    return {"numbered": VideoCase(fps="25"), "no-fps": VideoCase(None, "no frame rate"), "timestamped": VideoCase()}


def _write_irregularly_timed_videos(root, temporary_directory, images):
    _write_wmv_with_longer_audio(root / "longer-audio.wmv", temporary_directory, images)
    fragmented = {"movflags": "frag_keyframe+empty_moov+frag_discont", "avoid_negative_ts": "disabled"}
    write_video(root / "start-offset.mp4", images, TIMES_S + 7200, options=_ONE_SECOND_GOP, muxer_options=fragmented)
    capture_times_s = make_timestamps(2.6, 120)
    write_video(
        root / "slow-motion.mp4",
        render_frames(capture_times_s, bpm=100),
        4 * capture_times_s,
        tags={"com.android.capture.fps": "120.000000"},
        muxer_options={"movflags": "use_metadata_tags"},
    )
    b_frame_path = write_video(
        temporary_directory / "b.mkv", images, TIMES_S + 1, options={"preset": "veryfast", "bf": "3"}
    )
    remux_video(b_frame_path, root / "out-of-order.mkv", _set_timestamps_in_decoding_order)
    write_video(
        root / "wrong-fps.avi", render_frames(make_timestamps(4, 20)), make_timestamps(4, 20) * 2 / 3, header_fps=30
    )
    for name, frame_count in (("raw.h264", 100), ("no-fps.h264", 99)):
        write_video(root / name, images[:frame_count], TIMES_S[:frame_count])
    return {
        **dict.fromkeys(["longer-audio.wmv", "start-offset.mp4", "out-of-order.mkv"], VideoCase()),
        "slow-motion.mp4": VideoCase(100),
        "wrong-fps.avi": VideoCase(fps="20"),
        "raw.h264": VideoCase(fps="25"),
        "no-fps.h264": VideoCase(None, "no frame rate"),
    }


def _write_transformed_videos(root, temporary_directory, images):
    write_video(root / "hflip.mp4", [image[:, ::-1] for image in images], TIMES_S, hflip=True)
    write_video(root / "vflip.mp4", [image[::-1] for image in images], TIMES_S, vflip=True)
    narrow_images = [cv2.resize(image, (96, 176)) for image in images]
    write_video(root / "anamorphic.mp4", narrow_images, TIMES_S, pixel_aspect=Fraction(2))
    large_images = [cv2.resize(image, (384, 352)) for image in images[50:]]
    part_paths = [
        write_video(temporary_directory / "small.h264", images[:50], TIMES_S[:50]),
        write_video(temporary_directory / "large.h264", large_images, TIMES_S[50:]),
    ]
    (root / "resolution-change.h264").write_bytes(b"".join(path.read_bytes() for path in part_paths))
    return {
        **dict.fromkeys(["hflip.mp4", "vflip.mp4", "anamorphic.mp4"], VideoCase()),
        "resolution-change.h264": VideoCase(fps="25"),
    }


def _write_videos_with_interference(root):
    other_portrait = render_portrait(FaceAppearance(0.1), 90)

    def draw_second_person(image, time_s):
        if time_s >= 4:
            composite_portrait(image, other_portrait, (96, 88, 0), float(simulate_pulse(time_s, 96)))

    def add_flicker(image, time_s):
        image *= 1 + 0.01 * np.sin(2 * np.pi * 1.8 * time_s) * np.array([0.4, 1, 0.6], np.float32)

    def add_nodding_shading(image, time_s):
        image[40:140, 50:140] *= 1 + 0.01 * np.sin(2 * np.pi * 1.5 * time_s)

    def get_nodding_position(time_s):
        return 96, 88 + 4 * np.sin(2 * np.pi * 1.5 * time_s)

    write_face_video(
        root / "shot-cut.mp4",
        7,
        bpm=60,
        centre=lambda time_s: (96, 88) if time_s < 4 else None,
        extra=draw_second_person,
    )
    write_face_video(root / "flicker-without-pulse.mp4", 5, depth=0, extra=add_flicker)
    write_face_video(root / "flicker-with-pulse.mp4", 5, extra=add_flicker)
    write_face_video(root / "nodding.mp4", 5, depth=0, sway=0, centre=get_nodding_position, extra=add_nodding_shading)
    write_video(
        root / "low-bitrate.mp4",
        render_frames(TIMES_S, sway=0, depth=0.002),
        TIMES_S,
        options={"crf": "35", "preset": "medium"},
    )
    write_face_video(
        root / "fast-motion.mp4", size=(480, 176), centre=lambda time_s: (240 + 150 * np.sin(2.5 * time_s), 88)
    )
    return {
        "shot-cut.mp4": VideoCase(60),
        "flicker-without-pulse.mp4": VideoCase(None, "flicker"),
        "flicker-with-pulse.mp4": VideoCase(),
        "nodding.mp4": VideoCase(None, "head motion"),
        "low-bitrate.mp4": VideoCase(None, "too compressed"),
        "fast-motion.mp4": VideoCase(),
    }


def write_malformed_dataset(root, temporary_directory):
    """Write the videos and their labels to `root`, and return the `VideoCase` of each video by name."""
    images = list(render_frames(TIMES_S))
    cases = {
        **_write_corrupt_videos(root, temporary_directory, images),
        **_write_irregularly_timed_videos(root, temporary_directory, images),
        **_write_frame_directories(root, images),
        **_write_transformed_videos(root, temporary_directory, images),
        **_write_videos_with_interference(root),
    }
    rows = [f"{name},p{index % 2},{case.fps}\n" for index, (name, case) in enumerate(cases.items())]
    (root / "videos.csv").write_text("video,subject,fps\n" + "".join(rows))
    (root / "kinship.csv").write_text("subject_a,subject_b,relation\np0,p1,F-S\n")
    return cases
