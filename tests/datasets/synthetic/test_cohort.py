"""The synthetic cohort."""

from kinpipe.datasets.synthetic.cohort import DemoParams, generate_cohort


def test_video_bytes_depend_only_on_the_seed(tmp_path):
    def render_cohort(name, seed):
        generate_cohort(tmp_path / name, DemoParams(seed, families=1, clips=1, seconds=2))
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.mp4"))]

    videos = render_cohort("first", 0)
    assert render_cohort("repeat", 0) == videos
    assert len({*videos, *render_cohort("other", 1)}) == 12
