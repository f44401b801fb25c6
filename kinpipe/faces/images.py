"""Decodes a photo to upright 8-bit RGB."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from kinpipe.runtime.errors import Unusable
from kinpipe.runtime.files import read_bytes

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "HEIF", "AVIF")
_UNREADABLE_REASON = "unreadable: not a complete JPEG, PNG, BMP, WebP, TIFF, HEIC or AVIF image"
_MAX_SIDE_PX = 1280
_MAX_PIXEL_COUNT = 150_000_000
_JPEG_START_MARKER = b"\xff\xd8"
_JPEG_END_MARKER = b"\xff\xd9"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_WHITE_LEVELS = (1, 2**8 - 1, 2**16 - 1, 2**31, 2**32)  # Common in high-bit-depth files, which do not record theirs.
_MAX_FLOAT_OVERSHOOT = 2  # Floating-point highlights may exceed the white level by this factor.
Image.MAX_IMAGE_PIXELS = None  # `_validate_size` replaces Pillow's check, and gives an exclusion reason.
register_heif_opener(decode_threads=1)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def _validate_size(width: int, height: int) -> None:
    if width * height > _MAX_PIXEL_COUNT:
        raise Unusable(f"too large: {width}x{height} exceeds the maximum of {_MAX_PIXEL_COUNT / 1e6:g} megapixels")


def _convert_to_8_bit(pixels: np.ndarray) -> Image.Image:
    levels = np.nan_to_num(pixels.astype(np.float32), posinf=0)
    max_level = levels.max()
    overshoot = _MAX_FLOAT_OVERSHOOT if pixels.dtype.kind == "f" else 1
    white_level = next((level for level in _WHITE_LEVELS if max_level <= overshoot * level), max_level)
    return Image.fromarray((levels * (255 / white_level)).round().clip(0, 255).astype(np.uint8))


def _decode_with_pillow(data: bytes) -> Image.Image | None:
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        _validate_size(*image.size)
        image.draft(None, (_MAX_SIDE_PX, _MAX_SIDE_PX))
        image = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError):  # The exception type depends on the decoder.
        return None
    # Pillow's own conversion would clip integer and floating-point modes.
    return _convert_to_8_bit(np.asarray(image)) if image.mode.startswith(("I", "F")) else image


def _decode_unterminated_jpeg(data: bytes) -> Image.Image | None:
    """Decode a JPEG without its end marker, as some cameras write it. Return None if image data is missing too.

    The data is complete if two different paddings decode to the same pixels.
    """
    first, second = (_decode_with_pillow(data + filler * 64 + _JPEG_END_MARKER) for filler in (b"\x00", b"\xaa"))
    return first if first == second else None


def _decode_32_bit_tiff(data: bytes) -> Image.Image | None:
    """Decode a color TIFF with 32 or more bits per channel, which Pillow does not support."""
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB)
    except cv2.error:
        return None
    if pixels is None or pixels.itemsize < 4:
        return None
    _validate_size(pixels.shape[1], pixels.shape[0])
    return _convert_to_8_bit(pixels)


def open_photo(path: Path, quarter_turns: int = 0) -> Image.Image:
    """Decode `path` to RGB of at most 1280 px a side, rotated counterclockwise by `quarter_turns`.

    EXIF orientation is applied first, and transparent pixels become gray.

    Raises:
        Unusable: The content is not a supported image, or is too large.
        OSError: The file cannot be read. That may be transient, so it must not be cached as an exclusion.
    """
    data = read_bytes(path)
    image = _decode_with_pillow(data)
    if image is None and data.startswith(_JPEG_START_MARKER):
        image = _decode_unterminated_jpeg(data)
    if image is None and data.startswith(_TIFF_SIGNATURES):
        image = _decode_32_bit_tiff(data)
    if image is None:
        raise Unusable(_UNREADABLE_REASON)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail((_MAX_SIDE_PX, _MAX_SIDE_PX))
    return image.rotate(90 * quarter_turns, expand=True)
