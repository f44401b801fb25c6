"""Packet decoding that flags corrupt frames, and frames that are predicted from a corrupt reference frame."""

from collections import deque
from collections.abc import Iterable, Iterator

import av

from kinpipe.video.h264 import PacketLossDetector

_MAX_REORDER_DEPTH = 16  # Frames; the limit of H.264 and HEVC.
# Consecutive packets that may yield no frame in an intact stream, such as the second field of an interlaced frame.
# After a packet loss, HEVC skips every packet up to the next key frame.
_MAX_SKIPPED_PACKETS = 2


class _PacketStatusTracker:
    """Tracks which packets are corrupt or still in the decoder. Packets are indexed in decoding order."""

    def __init__(self) -> None:
        self.corrupt_indices: set[int] = set()
        self.pending_indices: deque[int] = deque(maxlen=_MAX_REORDER_DEPTH)  # Sent to the decoder, with no frame yet.
        self._buffered_frames: deque[tuple[int, av.VideoFrame]] = deque()

    def add_frame(self, frame: av.VideoFrame, latest_packet_index: int) -> None:
        packet_index = frame.opaque[0] if isinstance(frame.opaque, tuple) else latest_packet_index
        if packet_index in self.pending_indices:
            self.pending_indices.remove(packet_index)
        if frame.is_corrupt:
            self.corrupt_indices.add(packet_index)
        self._buffered_frames.append((packet_index, frame))

    def pop_frames(self, flush: bool) -> Iterator[tuple[av.VideoFrame | None, bool]]:
        """Yield `(frame, is_intact)` for the frames whose status is known, or for all frames if `flush` is set.

        The decoder outputs a B-frame before its reference frame, so it stays buffered until that frame arrives.
        """
        while self._buffered_frames:
            packet_index, frame = self._buffered_frames[0]
            is_reference_pending = bool(self.pending_indices) and self.pending_indices[0] < packet_index
            if is_reference_pending and not flush and len(self._buffered_frames) < _MAX_REORDER_DEPTH:
                return
            self._buffered_frames.popleft()
            skipped_count = 0
            while self.pending_indices and self.pending_indices[0] < packet_index:
                self.pending_indices.popleft()
                skipped_count += 1
            if frame.key_frame:
                yield from [(None, False)] * (skipped_count if skipped_count > _MAX_SKIPPED_PACKETS else 0)
                self.corrupt_indices = {index for index in self.corrupt_indices if index >= packet_index}
            yield frame, not self.corrupt_indices or min(self.corrupt_indices) > packet_index


def decode_packets(stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[tuple[av.VideoFrame | None, bool]]:
    """Decode the `packets` of `stream`, and yield `(frame, is_intact)` in presentation order.

    A packet that the decoder rejects yields `(None, False)`.
    """
    decoder = stream.codec_context
    tracker = _PacketStatusTracker()
    decoder.copy_opaque = True
    loss_detector = PacketLossDetector(decoder.extradata or b"") if decoder.name == "h264" else None
    packet_index = 0
    for packet_index, packet in enumerate(packets):
        follows_loss = loss_detector is not None and loss_detector.detect_loss(memoryview(packet))
        if packet.is_corrupt or (follows_loss and not packet.is_keyframe):
            tracker.corrupt_indices.add(packet_index)
        packet.opaque = (packet_index,)  # PyAV tracks this value by identity, so each packet needs a new object.
        if not packet.is_discard:  # Packets before the start of a trimmed video are discarded.
            tracker.pending_indices.append(packet_index)
        try:
            for frame in stream.decode(packet):
                tracker.add_frame(frame, packet_index)
        except MemoryError:
            raise
        except av.FFmpegError:
            tracker.corrupt_indices.add(packet_index)
            if packet_index in tracker.pending_indices:
                tracker.pending_indices.remove(packet_index)
            yield None, False
        yield from tracker.pop_frames(flush=False)
    try:
        for frame in stream.decode(None):
            tracker.add_frame(frame, packet_index)
    except av.InvalidDataError:
        yield None, False
    yield from tracker.pop_frames(flush=True)
