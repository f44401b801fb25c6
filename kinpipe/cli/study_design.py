"""The study params that decide which videos are paired and how, for `check` and `plan`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from kinpipe.datasets.subsets import LabelFilter, format_label_filter, parse_label_filter
from kinpipe.protocol.params import PairsParams
from kinpipe.runtime.params import look_up_param, parse_params, read_params
from kinpipe.runtime.study_root import find_study_root
from kinpipe.runtime.tables import Metadata


@dataclass(frozen=True)
class StudyDesign:
    """The values of the section `pairs` and of `data.where`."""

    pairs: PairsParams = field(default_factory=PairsParams)
    where: LabelFilter = field(default_factory=dict)

    def get_overrides(self) -> Metadata:
        """Return the params that differ from their defaults, by dotted name."""
        defaults = asdict(PairsParams())
        overrides = {f"pairs.{name}": value for name, value in asdict(self.pairs).items() if value != defaults[name]}
        return overrides | ({"data.where": format_label_filter(self.where)} if self.where else {})


def load_study_design(data_root: Path | None) -> StudyDesign:
    """Return the design of the study that contains the working directory, or the defaults outside a study.

    `data.where` applies only if `data_root` is the study's own data set, whose columns it names.
    """
    study_root = find_study_root()
    if study_root is None:
        return StudyDesign()
    params = read_params(study_root)
    is_own_data = data_root and data_root.resolve() == (study_root / str(look_up_param(params, "data.root"))).resolve()
    where = parse_label_filter(look_up_param(params, "data.where")) if is_own_data else {}
    return StudyDesign(parse_params(PairsParams, look_up_param(params, "pairs"), "pairs"), where)
