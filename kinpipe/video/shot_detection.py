"""Detection of a shot cut: an abrupt change of the face between two frames, which does not continue in the next.

A frame difference is the `compute_median_absolute_difference` of the face's thumbnails in consecutive frames.
"""

import numpy as np

# On real videos, the frame difference is below 0.24 for all but the fastest heads. It is above 0.27 between two
# people, even against the same background.
_CUT_DIFFERENCE_THRESHOLD = 0.25
# Relative to the previous and the next frame difference. Fast head motion spans several frames, and a cut only one.
_CUT_DIFFERENCE_RATIO = 2.5
_CUT_LOG_COLOR_THRESHOLD = 0.06  # Talking changes the cheeks' log RGB by up to 0.03 per frame.


def is_abrupt_change(difference: float, previous_difference: float, log_color_change: np.ndarray) -> bool:
    """Return whether a frame differs from its predecessor enough to be a cut.

    Args:
        difference: Frame difference between the predecessor and this frame.
        previous_difference: The frame difference before that one.
        log_color_change: Change in the cheeks' log RGB since the predecessor, shape (3,).
    """
    return (
        difference > max(_CUT_DIFFERENCE_THRESHOLD, _CUT_DIFFERENCE_RATIO * previous_difference)
        or np.abs(log_color_change).max() > _CUT_LOG_COLOR_THRESHOLD
    )


def is_isolated_change(difference: float, next_difference: float | None) -> bool:
    """Return whether `next_difference` is small relative to the frame difference `difference`, or unknown (None)."""
    return (
        next_difference is None or next_difference < max(_CUT_DIFFERENCE_THRESHOLD, difference) / _CUT_DIFFERENCE_RATIO
    )
