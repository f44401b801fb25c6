"""The result of `api.pulses`: a recording's heart rate and pulses, with the windows that the `rppg` stage stores."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from kinpipe.rppg.filters import apply_band_pass
from kinpipe.rppg.heart_rate import Reading, build_reading
from kinpipe.rppg.methods import ADAPTIVE, METHOD_NAMES, extract_pulse
from kinpipe.rppg.quality import assess_quality
from kinpipe.rppg.regions import restrict_to_regions
from kinpipe.rppg.segments import Segment
from kinpipe.rppg.selection import list_window_spans
from kinpipe.rppg.tables import Span
from kinpipe.rppg.traces import Traces
from kinpipe.rppg.windowing import RppgParams, extract_windows
from kinpipe.runtime.errors import KinpipeError, Unusable, format_invalid_choice
from kinpipe.study.recording_params import RecordingParams


@dataclass
class StageReading(Reading):
    """A `Reading` that also gives the recording's windows."""

    _traces: Traces = field(repr=False)
    _params: RecordingParams = field(repr=False)
    _spans: list[Span] = field(repr=False)
    _exclusion_reason: str = field(repr=False)  # Empty if the recording has windows.

    @cached_property
    def windows(self) -> np.ndarray:
        """The output of the `rppg` stage, shape (window_count, channel_count, sample_count), computed on first access.

        Raises:
            Unusable: If the `select` stage would exclude the recording for its quality.
        """
        if self._exclusion_reason:
            raise Unusable(self._exclusion_reason)
        with threadpool_limits(1):  # As in the stages' workers, so that the rounding errors are the same.
            return extract_windows(self._traces, self._spans, self._params.select.seconds, self._params.rppg)[0]


def _compute_segment_pulses(segment: Segment, params: RppgParams) -> np.ndarray:
    """Return the pulses that windows are cut from, shape (roi_count + 1, frame_count). An unused ROI is NaN."""
    segment = restrict_to_regions(segment, params.regions)
    rois = extract_pulse(segment, params.method, params.band_hz, params.prefilter).rois
    filtered = apply_band_pass(rois, segment.fps, params.band_hz)
    return np.where(segment.usable[:, None], filtered, np.nan).astype(np.float32)


def read_stage_pulses(traces: Traces, params: RecordingParams, method: str | None, only_clear: bool) -> StageReading:
    """Return the reading of `traces`.

    Args:
        traces: The recording.
        params: Its `rppg` section always applies to `windows`, and to the rest only if the caller has overridden it.
        method: Replaces `rppg.method`, unless it is None.
        only_clear: Whether to include only the segments that have a clear rate.
    """
    if method is not None:
        if method not in METHOD_NAMES:
            raise KinpipeError(format_invalid_choice("method", method, METHOD_NAMES))
        params = replace(params, rppg=replace(params.rppg, method=method))
    rate_method = params.rppg.method if method or params.overrides_rppg else ADAPTIVE
    assessment = assess_quality(traces, params.select)
    reading = build_reading(assessment, rate_method, None, only_clear)
    if params.overrides_rppg:
        segments = {fitted.segment.start_s: fitted.segment for fitted in assessment.fitted_segments}
        reading.pulses = [_compute_segment_pulses(segments[time_s[0]], params.rppg) for time_s in reading.time_s]
    spans = [] if assessment.reason else list_window_spans(assessment.get_usable_segments(), params.select)
    return StageReading(
        **vars(reading), _traces=traces, _params=params, _spans=spans, _exclusion_reason=assessment.reason
    )
