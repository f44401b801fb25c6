"""The report's section that compares the study's model with the PLDA baseline."""

from kinpipe.evaluation.baseline_comparison import BaselineResult
from kinpipe.reporting.figures import plot_forest
from kinpipe.reporting.page import Section
from kinpipe.reporting.sections import format_estimate

_TITLE = "Baseline: PLDA of pulse features"
_DESCRIPTION = (
    "The baseline is a probabilistic model of the heart rate and the pulse's shape (model.name=plda), fitted on "
    "all relations of the other families. It scores the same test pairs, and has no part in the verdict."
)


def build_baseline_section(result: BaselineResult, model_name: str) -> Section:
    """Return the section for `result`, which compares the study's model `model_name` with the baseline."""
    difference = result.difference
    outcome = (
        "is above" if difference.low > 0 else "is below" if difference.high < 0 else "does not clearly differ from"
    )
    return Section(
        _TITLE,
        f"The study's model {outcome} the baseline, whose mean AUC is {format_estimate(result.baseline)}. The model's "
        f"minus the baseline's is {difference.value:+.3f}, with a paired {result.confidence:.0%} confidence interval "
        f"of {difference.low:+.3f} to {difference.high:+.3f}. {_DESCRIPTION}",
        [
            (
                plot_forest({model_name: result.model, "Baseline": result.baseline}),
                "The same pairs, scored two ways. The paired interval is the test, not these.",
            )
        ],
    )
