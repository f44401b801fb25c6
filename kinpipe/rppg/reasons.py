"""Messages of the reasons for which a segment or its heart rate is excluded."""

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.rppg.confidence import MIN_CONFIDENCE
from kinpipe.rppg.interference import InterferencePeak

SHORT_INTERVAL = "interval too short (select.seconds)"  # Labels an excluded interval, never a whole recording.
CONSTANT_SIGNAL = ExclusionReason.NO_PULSE.format_message("the signal does not change")
_MIN_BITS_PER_PIXEL = 0.02  # Below this, H.264 was observed to remove a real pulse.


def format_low_frame_rate(fps: float) -> str:
    """Return the reason for a frame rate `fps` that is below the minimum."""
    return ExclusionReason.FRAME_RATE_TOO_LOW.format_message(
        f"it is {fps:.1f} fps, and the minimum is 10. If the file's frame rate is wrong, set `fps`"
    )


def _format_too_compressed(bits_per_pixel: float) -> str:
    return ExclusionReason.TOO_COMPRESSED.format_message(
        f"at {bits_per_pixel:.3f} bits per pixel (below {_MIN_BITS_PER_PIXEL:g}), compression has removed the pulse, "
        "unless this is a still photograph. Use the camera's original file"
    )


def format_motionless_face(bits_per_pixel: float) -> str:
    """Return the reason for a face with neither motion nor a pulse, in a video of `bits_per_pixel`."""
    if bits_per_pixel < _MIN_BITS_PER_PIXEL:
        return _format_too_compressed(bits_per_pixel)
    return ExclusionReason.STILL_PHOTOGRAPH.format_message(
        "the face shows neither motion nor a pulse. Heavy compression can remove both from a live face"
    )


def format_no_pulse(confidence: float, min_confidence: float, bits_per_pixel: float) -> str:
    """Return the reason for a moving face whose `confidence` is below `min_confidence`, given `bits_per_pixel`."""
    if bits_per_pixel < _MIN_BITS_PER_PIXEL:
        return _format_too_compressed(bits_per_pixel)
    return ExclusionReason.NO_PULSE.format_message(
        f"the confidence is {int(100 * confidence)}%, below {min_confidence:.0%}, and the ROIs are uncorrelated. "
        "This is a still photograph, or compression has removed the pulse"
    )


def format_interference(peak: InterferencePeak) -> str:
    """Return the reason for a periodic colour change that `peak` explains."""
    finding = f"the periodic colour change at {peak.bpm:.0f} per minute is no pulse"
    if peak.cause == ExclusionReason.FLICKER:
        return peak.cause.format_message(f"{finding}, since the background has it too. Film under steady light")
    return peak.cause.format_message(f"{finding}, since the head moves in step with it. Keep the head still")


def format_low_snr(snr_db: float, min_snr_db: float, param_name: str) -> str:
    """Return the reason for an `snr_db` below the threshold `min_snr_db`, which `param_name` sets."""
    return ExclusionReason.NO_CLEAR_PULSE.format_message(
        f"the SNR is {snr_db:.1f} dB, and {param_name} requires {min_snr_db:g} dB"
    )


def format_low_confidence(confidence: float, bits_per_pixel: float) -> str:
    """Return the reason for a `confidence` below MIN_CONFIDENCE, with the likely cause given `bits_per_pixel`."""
    cause = "Motion, dim light and heavy compression mask a pulse, and a longer video helps"
    if bits_per_pixel < _MIN_BITS_PER_PIXEL:
        cause = f"Compression to {bits_per_pixel:.3f} bits per pixel is the likely cause"
    return ExclusionReason.NO_CLEAR_PULSE.format_message(
        f"the confidence in a heart rate is {int(100 * confidence)}%, and {MIN_CONFIDENCE:.0%} is required "
        f"(--min-snr tests the SNR instead). {cause}"
    )
