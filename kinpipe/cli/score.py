"""`kinpipe score`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from kinpipe.cli.verify import format_unusable_files, load_model_for_inputs
from kinpipe.datasets.pair_lists import PathResolver, read_pair_list
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.pair_scoring import score_pair_list
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.tables import Metadata, format_csv, write_csv

_METRICS_TEMPLATE = (
    "AUC {auc:.3f} ({ci_low:.3f} to {ci_high:.3f}), accuracy {accuracy:.1%} "
    "({accuracy_ci_low:.1%} to {accuracy_ci_high:.1%}), {pairs} pairs"
)


def _format_metrics(label: str, metrics: Metadata) -> str:
    return f"{label}: {_METRICS_TEMPLATE.format(**metrics)}"


def _format_summary(summary: Metadata, model: TrainedModel) -> Iterator[str]:
    yield f"Scored {summary['scored']} of {summary['pairs']} pairs."
    yield from format_unusable_files(summary["unusable"])
    if training_pair_count := summary.get("pairs_of_training_families"):
        yield f"{training_pair_count} pairs are of the model's training families, and are excluded from the metrics."
    if metrics := summary["metrics"]:
        yield _format_metrics("All", metrics)
        yield from (_format_metrics(f"  {relation['of']}", relation) for relation in metrics["relations"])
        if metrics["cllr"] is not None:
            yield f"Cllr of the likelihood ratios: {metrics['cllr']:.2f} (under 1 is informative)"
        if subset_metrics := metrics["different_photographs"]:
            label = f"Without {metrics['one_photograph_pairs']} kin pairs from one photograph"
            yield _format_metrics(label, subset_metrics)
        if summary["scored"] < summary["pairs"]:
            yield f"With each unusable pair classified as non-kin, the accuracy is {metrics['accuracy_of_all']:.1%}."
    yield f"Model: {model.format_held_out_results()}"
    yield from summary["cautions"]


def run_score(
    pairs_path: Path, root: Path | None, model_path: Path | None, output_path: Path | None, as_json: bool
) -> None:
    """Score the list at `pairs_path`. Without `output_path`, scores go to stdout and the summary to stderr."""
    if as_json and not output_path:
        raise KinpipeError("--json prints the metrics, so the scores need --out.")
    if output_path and output_path.exists() and pairs_path.exists() and output_path.samefile(pairs_path):
        raise KinpipeError(f"--out would replace the list itself, {pairs_path}. Name another file.")
    pair_list = read_pair_list(pairs_path)
    resolver = PathResolver(root or pairs_path.parent)
    first_pair = [resolver.resolve(name) or Path(name) for name in pair_list.pairs.iloc[0][["a", "b"]]]
    model = load_model_for_inputs(first_pair, model_path)
    result = score_pair_list(model, pair_list, resolver)
    if output_path:
        write_csv(result.table, output_path)
    else:
        sys.stdout.write(format_csv(result.table))
    summary = result.summary
    text = json.dumps(summary, ensure_ascii=False) if as_json else "\n".join(_format_summary(summary, model))
    print(text, file=sys.stdout if output_path else sys.stderr)
