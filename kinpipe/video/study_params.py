"""The study params that apply to a single recording, for commands and API calls that run inside a study."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from kinpipe.rppg.quality import SelectParams
from kinpipe.runtime.params import look_up_param, parse_params, read_params
from kinpipe.runtime.study_root import find_study_root
from kinpipe.runtime.tables import Metadata

if TYPE_CHECKING:
    from kinpipe.video.single_video import VideoParams

_VIDEO_SECTIONS = ("decode", "align", "roi")


@dataclass(frozen=True)
class StudyParams:
    """The params of a study that apply to one recording.

    The video sections are parsed on demand: their classes import video libraries, which signal files do not need.
    """

    select: SelectParams = field(default_factory=SelectParams)
    video_sections: Metadata = field(default_factory=dict)

    def parse_video_params(self) -> "VideoParams":
        """Return the validated `decode`, `align` and `roi` sections, or their defaults outside a study."""
        from kinpipe.video.single_video import VideoParams

        return parse_params(VideoParams, self.video_sections, "") if self.video_sections else VideoParams()

    def get_overrides(self, include_video: bool) -> Metadata:
        """Return the params that differ from their defaults, by dotted name. `include_video` adds the video's."""
        sections = vars(self.parse_video_params()) if include_video else {}
        return {
            f"{section}.{name}": value
            for section, params in {**sections, "select": self.select}.items()
            for name, value in asdict(params).items()
            if value != getattr(type(params)(), name)
        }


def load_study_params() -> StudyParams:
    """Return the params of the study that contains the working directory, or the defaults outside a study."""
    study_root = find_study_root()
    if study_root is None:
        return StudyParams()
    sections = read_params(study_root)
    select = parse_params(SelectParams, look_up_param(sections, "select"), "select")
    return StudyParams(select, {name: look_up_param(sections, name) for name in _VIDEO_SECTIONS})


def format_overrides(overrides: Metadata) -> str:
    """Return a phrase that lists `overrides`, from `StudyParams.get_overrides`, for a command's output."""
    return f"with {', '.join(f'{name}={value}' for name, value in overrides.items())} from the study's params.yaml"
