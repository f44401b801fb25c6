"""Detection of packet loss in an H.264 stream, which FFmpeg's decoder conceals without reporting it.

The slice header's `frame_num` counts the preceding reference pictures, so a gap in it means that one was lost. A frame
that the camera never captured leaves no gap. Syntax element names are those of ITU-T H.264, section 7.3.
"""

import re
from collections.abc import Iterator

_NAL_SLICE, _NAL_IDR_SLICE, _NAL_SPS = 1, 5, 7  # Values of nal_unit_type. SPS is the sequence parameter set.
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_SLICE_HEADER_BYTES = 16  # Enough to reach frame_num.
_MAX_SPS_BYTES = 1024
_START_CODE = re.compile(b"\0\0\1")


class _BitReader:
    """Reads the payload of a NAL unit. Reading past its end raises ValueError."""

    def __init__(self, nal_unit: memoryview) -> None:
        payload = bytes(nal_unit[1:]).replace(b"\0\0\3", b"\0\0")  # Remove the emulation prevention bytes.
        self._bits = f"{int.from_bytes(payload):0{8 * len(payload)}b}"
        self._offset = 0

    def read_bits(self, bit_count: int) -> int:
        self._offset += bit_count
        return int(self._bits[self._offset - bit_count : self._offset], 2)

    def read_unsigned_golomb(self) -> int:
        leading_zero_count = self._bits.index("1", self._offset) - self._offset
        return self.read_bits(2 * leading_zero_count + 1) - 1

    def read_signed_golomb(self) -> int:
        code = self.read_unsigned_golomb()
        return (code + 1) // 2 if code % 2 else -(code // 2)


def _skip_scaling_lists(reader: _BitReader, list_count: int) -> None:
    for list_index in range(list_count):
        scale = 8
        for _ in range((16 if list_index < 6 else 64) * reader.read_bits(1)):
            scale = (scale + reader.read_signed_golomb()) % 256
            if scale == 0:
                break


def _parse_frame_num_bit_count(reader: _BitReader) -> int:
    """Return the bit count of `frame_num` from an SPS, or 0 if a gap in `frame_num` would not imply a loss."""
    profile = reader.read_bits(24) >> 16
    reader.read_unsigned_golomb()  # seq_parameter_set_id
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_chroma_444 = reader.read_unsigned_golomb() == 3
        if is_chroma_444 and reader.read_bits(1):  # separate_colour_plane_flag, which FFmpeg does not decode
            return 0
        reader.read_unsigned_golomb()  # bit_depth_luma_minus8
        reader.read_unsigned_golomb()  # bit_depth_chroma_minus8
        reader.read_bits(1)  # qpprime_y_zero_transform_bypass_flag
        if reader.read_bits(1):  # seq_scaling_matrix_present_flag
            _skip_scaling_lists(reader, 12 if is_chroma_444 else 8)
    bit_count = reader.read_unsigned_golomb() + 4
    pic_order_cnt_type = reader.read_unsigned_golomb()
    if pic_order_cnt_type == 0:
        reader.read_unsigned_golomb()  # log2_max_pic_order_cnt_lsb_minus4
    elif pic_order_cnt_type == 1:
        reader.read_bits(1)  # delta_pic_order_always_zero_flag
        reader.read_signed_golomb()  # offset_for_non_ref_pic
        reader.read_signed_golomb()  # offset_for_top_to_bottom_field
        for _ in range(reader.read_unsigned_golomb()):
            reader.read_signed_golomb()  # offset_for_ref_frame
    reader.read_unsigned_golomb()  # max_num_ref_frames
    are_gaps_allowed = reader.read_bits(1)
    return 0 if are_gaps_allowed else bit_count


def _iter_nal_units(data: memoryview, length_prefix_bytes: int) -> Iterator[memoryview]:
    """Yield a view from the start of each NAL unit to the end of `data`.

    If `length_prefix_bytes` is 0, the units are delimited by start codes (Annex B).
    """
    if not length_prefix_bytes:
        yield from (data[match.end() :] for match in _START_CODE.finditer(data))
        return
    offset = 0
    while offset + length_prefix_bytes < len(data):
        yield data[offset + length_prefix_bytes :]
        offset += length_prefix_bytes + int.from_bytes(data[offset : offset + length_prefix_bytes])


class PacketLossDetector:
    """Tracks `frame_num` through one stream, whose codec configuration is `extradata`."""

    def __init__(self, extradata: bytes) -> None:
        is_avcc = extradata[:1] == b"\1" and len(extradata) > 8  # The length-prefixed format of MP4.
        self._length_prefix_bytes = 1 + extradata[4] % 4 if is_avcc else 0
        self._frame_num_bit_count = 0
        self._last_reference_frame_num: int | None = None
        data = memoryview(extradata)
        self._parse_nal_units(_iter_nal_units(data[6:], 2) if is_avcc else _iter_nal_units(data, 0))

    def detect_loss(self, packet: memoryview) -> bool:
        """Return whether a reference picture is missing before `packet`. Pass every packet, in decoding order."""
        return self._parse_nal_units(_iter_nal_units(packet, self._length_prefix_bytes))

    def _parse_nal_units(self, nal_units: Iterator[memoryview]) -> bool:
        """Parse `nal_units` up to the first slice, and return whether that slice follows a loss."""
        try:
            for nal_unit in nal_units:
                nal_type = nal_unit[0] % 32
                if nal_type == _NAL_SPS:
                    self._frame_num_bit_count = _parse_frame_num_bit_count(_BitReader(nal_unit[:_MAX_SPS_BYTES]))
                elif nal_type in (_NAL_SLICE, _NAL_IDR_SLICE):
                    return bool(self._frame_num_bit_count) and self._detect_gap(nal_unit) and nal_type == _NAL_SLICE
        except (ValueError, IndexError):  # A malformed unit, which the decoder reports.
            self._last_reference_frame_num = None
        return False

    def _detect_gap(self, slice_unit: memoryview) -> bool:
        """Record the `frame_num` of `slice_unit`, and return whether it skips a value."""
        reader = _BitReader(slice_unit[:_SLICE_HEADER_BYTES])
        for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            reader.read_unsigned_golomb()
        frame_num = reader.read_bits(self._frame_num_bit_count)
        previous_frame_num = self._last_reference_frame_num
        is_reference = slice_unit[0] >> 5 != 0
        self._last_reference_frame_num = frame_num if is_reference else frame_num - 1
        return previous_frame_num is not None and (frame_num - previous_frame_num) % 2**self._frame_num_bit_count > 1
