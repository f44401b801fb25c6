"""Synthetic videos and photos with known ground truth."""

from fractions import Fraction

import av
import cv2
import numpy as np

from kinpipe.datasets.synthetic.camera import CameraSensor, composite_portrait
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait

BPM = 72  # The default heart rate.
_AUDIO_RATE_HZ = 8000
_FFMPEG_COLOR_SPACES = {"ITU601": 6, "ITU709": 1}


def simulate_pulse(time_s, bpm, amplitude=0.012):
    """Return a blood volume pulse of two harmonics at `time_s`, as a relative change of the skin's color."""
    phase = 2 * np.pi * bpm / 60 * time_s + 1
    return amplitude * (np.sin(phase) + 0.3 * np.sin(2 * phase + 0.5))


def render_frames(
    times_s,
    bpm=BPM,
    *,
    size=(192, 176),
    face_width_px=90,
    tone=0.6,
    illumination=1.0,
    noise_std=1.5,
    sway=1.5,
    depth=0.012,
    centre=None,
    extra=None,
    wall=(105, 115, 125),
):
    """Yield a uint8 RGB frame of a face with a pulse for each of `times_s`.

    Args:
        times_s: Frame times in seconds.
        bpm: Heart rate.
        size: Frame width and height in pixels.
        face_width_px: Width of the face.
        tone: Skin tone, from 0 (dark) to 1 (light).
        illumination: Gain of all channels.
        noise_std: Sensor noise, in 8-bit levels.
        sway: Amplitude of a 0.3 Hz head motion, in pixels.
        depth: Relative amplitude of the pulse.
        centre: Maps a time to the face's (x, y), or to None while it is absent. By default the face is centered.
        extra: Called as `extra(image, time_s)` to modify each float image in place, before sensor noise.
        wall: RGB of the background.
    """
    width, height = size
    portrait = render_portrait(FaceAppearance(tone), face_width_px)
    sensor = CameraSensor((height, width, 3), noise_std, np.random.default_rng(0))
    for time_s in times_s:
        image = np.full((height, width, 3), wall, np.float32)
        if position := centre(time_s) if centre else (width / 2, height / 2):
            offset = sway * np.sin(2 * np.pi * 0.3 * time_s)
            pose = (position[0] + offset, position[1] + offset / 2, offset)
            composite_portrait(image, portrait, pose, float(simulate_pulse(time_s, bpm, depth)))
        if extra:
            extra(image, time_s)
        yield sensor(image, np.full(3, illumination))


def add_audio_stream(container, codec="aac", options=None):
    """Add a mono audio stream to `container`, for `mux_silence`."""
    return container.add_stream(codec, _AUDIO_RATE_HZ, options, layout="mono")


def mux_silence(container, audio_stream, duration_s):
    """Encode `duration_s` seconds of silence into `audio_stream` of `container`."""
    silence = av.AudioFrame.from_ndarray(np.zeros((1, _AUDIO_RATE_HZ * duration_s), np.float32), "fltp", "mono")
    silence.sample_rate, silence.pts = _AUDIO_RATE_HZ, 0
    container.mux([*audio_stream.encode(silence), *audio_stream.encode()])


def write_video(
    path,
    images,
    times_s,
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    *,
    header_fps=None,
    rotation_degrees=None,
    hflip=False,
    vflip=False,
    pixel_aspect=None,
    color_space="ITU601",
    is_full_range=False,
    audio_duration_s=0,
    tags=None,
    muxer_options=None,
):
    """Encode the RGB `images` at `times_s` to `path`, and return `path`.

    `options` are the encoder's. `header_fps` defaults to the mean frame rate. `rotation_degrees`, `hflip`, `vflip` and
    `pixel_aspect` only set metadata: the images are stored as they are.
    """
    default_options = {"crf": "10", "preset": "ultrafast"} if codec == "libx264" else {}
    fps = header_fps or Fraction((len(times_s) - 1) / (times_s[-1] - times_s[0])).limit_denominator(1001)
    time_base = 1 / Fraction(fps) if path.suffix == ".avi" else Fraction(1, 90000)
    with av.open(str(path), "w", container_options=muxer_options) as container:
        stream = container.add_stream(codec, fps, default_options | (options or {}), time_base=time_base)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = pix_fmt, time_base, 1
        color_options = {}
        if pix_fmt.startswith("yuv"):
            is_full_range = is_full_range or pix_fmt.startswith("yuvj")
            color_options = {"dst_colorspace": color_space, "dst_color_range": "JPEG" if is_full_range else "MPEG"}
            encoder.colorspace, encoder.color_range = _FFMPEG_COLOR_SPACES[color_space], 1 + is_full_range
        if rotation_degrees is not None or hflip or vflip:
            stream.set_display_rotation(rotation_degrees or 0, hflip=hflip, vflip=vflip)
        if pixel_aspect:
            encoder.sample_aspect_ratio = pixel_aspect
        container.metadata.update(tags or {})
        audio_stream = add_audio_stream(container) if audio_duration_s else None
        for index, (image, time_s) in enumerate(zip(images, times_s, strict=True)):
            if index == 0:
                encoder.height, encoder.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame = frame.reformat(format=pix_fmt, **color_options)
            frame.pts, frame.time_base = round(time_s / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio_stream:
            mux_silence(container, audio_stream, audio_duration_s)
    return path


def make_timestamps(seconds=4, fps=25):
    """Return uniform frame times for a video that lasts `seconds`."""
    return np.arange(round(seconds * fps)) / fps


def write_face_video(path, seconds=4, fps=25, **scene_options):
    """Write an H.264 video of a face, rendered with `scene_options`, and return `path`."""
    times_s = make_timestamps(seconds, fps)
    return write_video(path, render_frames(times_s, **scene_options), times_s)


def render_photo(look, seed=0, side_px=128, face_width_px=100):
    """Return a square uint8 RGB photo of a face, with a random background, roll and exposure. Sizes are in pixels."""
    rng = np.random.default_rng(seed)
    image = np.full((side_px, side_px, 3), rng.uniform(70, 160), np.float32)
    composite_portrait(
        image,
        render_portrait(look, face_width_px),
        (side_px / 2, side_px / 2 - 0.08 * face_width_px, rng.uniform(-4, 4)),
        0,
    )
    return CameraSensor(image.shape, 2, rng)(image, np.full(3, rng.uniform(0.85, 1)))


def to_grayscale(image):
    """Return the RGB `image` with its luma in all three channels."""
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
