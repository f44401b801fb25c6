import pytest

from kinpipe import api
from tests.helpers.media import make_timestamps, render_frames, write_video


@pytest.fixture(scope="session")
def images():
    """The RGB frames of the default scene: 4 s at 25 fps."""
    return list(render_frames(make_timestamps()))


@pytest.fixture(scope="session")
def reference_traces(images, tmp_path_factory):
    """The traces of `images` encoded as lossless RGB, which involves no color space or range conversion."""
    return api.traces(
        write_video(tmp_path_factory.mktemp("reference") / "rgb.mkv", images, make_timestamps(), "ffv1", "bgr0")
    )


@pytest.fixture(scope="session")
def reference_pulse(reference_traces):
    """The whole-skin pulse of `reference_traces`, shape (frame_count,)."""
    return api.pulses(reference_traces).pulses[0][-1]
