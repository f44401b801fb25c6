"""Parsing of a frame rate that a user specifies."""

import pytest

from kinpipe.datasets.recordings import parse_fps
from kinpipe.runtime.errors import KinpipeError


@pytest.mark.parametrize(
    ("text", "expected"), [("25", 25), ("29,97", 29.97), ("30000/1001", 30000 / 1001), ("30 FPS", 30)]
)
def test_parse_fps_accepts_common_notations(text, expected):
    assert parse_fps(text) == expected


@pytest.mark.parametrize("text", ["0", "fast", "nan", "1/0"])
def test_parse_fps_rejects_invalid_values(text):
    with pytest.raises(KinpipeError, match="fps must be"):
        parse_fps(text)
