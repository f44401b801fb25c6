"""`kinpipe table`, in a git repository that has metrics and no data."""

import shutil
import subprocess
from contextlib import chdir
from dataclasses import replace

import pandas as pd
import pytest

from kinpipe.cli.table import run_table
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.breakdowns import evaluate_photo_breakdowns
from kinpipe.evaluation.intervals import estimate_difference_interval
from kinpipe.evaluation.metrics_files import build_photo_metrics, build_photo_roc_table, build_roc_table
from kinpipe.evaluation.paired import build_paired_record
from kinpipe.evaluation.summary import evaluate_scores
from kinpipe.evaluation.verdict import compute_verdict
from kinpipe.protocol.tables import Scores, TrainingMetadata
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import read_json, write_bytes, write_json
from kinpipe.runtime.tables import write_csv
from kinpipe.study.git import run_git
from kinpipe.study.revisions import Revision
from kinpipe.study.tabulation import tabulate_revisions
from tests.helpers.releases import extract_released_study
from tests.helpers.scores import make_synthetic_scores

pytestmark = pytest.mark.xdist_group("table")
SPECIAL_LABEL = "=a_b & 50% $x$ *[c]*"


def make_scores(shift, pairs_seed=0, **design):
    scores = make_synthetic_scores(shift, 0, pairs_seed)
    rows = scores.table.query("relation in ('F-S', 'B-B')")
    return Scores(rows, replace(scores.design, **{"dataset_id": "1", **design}))


def write_video_run(directory, scores, method):
    write_json({"decode": {}, "roi": {}, "rppg": {"method": method}, "model": {"name": "m"}}, directory / "params.yaml")
    summary = evaluate_scores(scores, 0.95)
    write_json(summary.to_metrics(), directory / "metrics/auc.json")
    write_json(compute_verdict(scores).to_metrics(), directory / "metrics/controls.json")
    write_json([build_paired_record(scores)], directory / "metrics/paired/videos.json")
    write_csv(build_roc_table(summary), directory / "metrics/roc.csv")


def write_photo_run(directory, scores):
    rows = scores.table.rename(columns={"video_a": "photo_a", "video_b": "photo_b"})
    rows = rows.assign(roles=rows["relation"], one_photograph=False, colour=0.0)
    training = TrainingMetadata(model="embedding", training_confusion={"kin_as_kin": 1, "non_kin_as_non_kin": 1})
    scores = Scores(rows, scores.design, training)
    results = evaluate_scores(scores, 0.95), compute_verdict(scores), evaluate_photo_breakdowns(rows, 0.95)
    write_json({"../My FIW": build_photo_metrics(scores, *results)}, directory / "metrics/faces.json")
    write_csv(build_photo_roc_table(results[:1]), directory / "metrics/faces_roc.csv")


def commit_all(directory, message):
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--allow-empty", "--message", message).check_returncode()
    return run_git(directory, "rev-parse", "HEAD").stdout.strip()


def tabulate(directory, *names):
    return tabulate_revisions({name: Revision.resolve(directory, name) for name in names})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A baseline on main, with five experiments and one queued experiment. Only `better` has photos."""
    directory = tmp_path_factory.mktemp("study")
    run_git(directory, "init", "--initial-branch=main")
    write_video_run(directory, make_scores(0), "pos")
    head = commit_all(directory, "Baseline")
    experiments = {
        "better": make_scores(0.5),
        "best": make_scores(2),
        "other-pairs": make_scores(2, pairs_seed=1),
        "other-data": make_scores(2, dataset_id="2"),
        "leaky": make_scores(2, protocol="loso_leaky"),
    }
    for name, scores in experiments.items():
        write_video_run(directory, scores, name)
        if name == "better":
            write_photo_run(directory, scores)
        run_git(directory, "update-ref", f"refs/exps/{head[:2]}/{head[2:]}/{name}", commit_all(directory, name))
        run_git(directory, "reset", "--hard", head)
    message = f"commit: dvc-exp:{head}:{head}:pending"
    commit = commit_all(directory, message)
    run_git(directory, "update-ref", "--create-reflog", "-m", message, "refs/exps/celery/stash", commit)
    run_git(directory, "reset", "--hard", head)
    return directory


@pytest.fixture(scope="module")
def output_directory(study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    for filename in ("runs.tex", "differences.md"):
        write_bytes(directory / "photos-of-my-fiw" / filename, b"From an earlier command")
    names = ["main", "better", "other-pairs", "other-data", "leaky"]
    with chdir(study):
        run_table([*names, "best"], directory, [*names, SPECIAL_LABEL])
    return directory


def read_table(directory, stem):
    return pd.read_csv(directory / f"{stem}.csv", index_col="Variant")


def test_auc_table_has_each_runs_auc(output_directory):
    expected = 100 * compute_mean_auc(make_scores(0.5).table).value
    assert read_table(output_directory, "auc").loc["better", "Mean"] == pytest.approx(expected, abs=0.01)


def test_difference_is_that_of_the_scores_corrected_for_the_paired_runs(output_directory):
    before, after = (compute_mean_auc(make_scores(shift).table) for shift in (0, 0.5))
    expected = estimate_difference_interval(after - before, comparison_count=2)
    actual = read_table(output_directory, "differences").loc["better", ["Difference", "Low", "High"]].tolist()
    assert actual == pytest.approx([100 * expected.value, 100 * expected.low, 100 * expected.high], abs=0.05)


@pytest.mark.parametrize(
    ("name", "reason"), [("other-pairs", "test pairs differ"), ("other-data", "data, labels"), ("leaky", "protocols")]
)
def test_run_on_other_pairs_has_a_reason_and_no_difference(name, reason, output_directory):
    row = read_table(output_directory, "differences").loc[name]
    assert row[["Difference", "Low", "High", "p"]].isna().all()
    assert reason in row["Not paired"]


def test_each_row_has_its_own_protocol(output_directory):
    assert read_table(output_directory, "auc").loc[["main", "leaky"], "protocol"].tolist() == ["loso", "loso_leaky"]


def test_caption_names_the_leaky_run(output_directory):
    assert "which inflates every figure, in leaky." in (output_directory / "roc.tex").read_text()


def test_runs_table_lists_the_changed_params(output_directory):
    assert read_table(output_directory, "runs").loc["better", "Changes"] == "rppg.method=better"


def test_photo_set_has_its_own_directory(output_directory):
    directory = output_directory / "photos-of-my-fiw"
    assert list(read_table(directory, "auc").columns[:3]) == ["F-S", "B-B", "Overall"]
    assert (directory / "roc.png").is_file()


def test_label_is_escaped_in_every_format(output_directory):
    assert read_table(output_directory, "auc").index[-1] == f"'{SPECIAL_LABEL}"
    assert r"=a_b \& 50% \$x\$ \*\[c\]\*" in (output_directory / "auc.md").read_text()
    assert r"=a\_b \& 50\% \$x\$ {*}{[}c{]}{*} &" in (output_directory / "auc.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_preview_compiles(output_directory):
    command = ["pdflatex", "-interaction=nonstopmode", "preview"]
    process = subprocess.run(command, cwd=output_directory, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("name", ["pending", "refs/exps/celery/stash"])
def test_queued_experiment_is_rejected_by_name_and_by_commit(name, study):
    with pytest.raises(KinpipeError, match="still queued"):
        Revision.resolve(study, name)


def test_stale_run_is_marked(study, tmp_path):
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    write_json({"stages": {"rppg": {"params": {"params.yaml": {"rppg": {"method": "lgi"}}}}}}, tmp_path / "dvc.lock")
    assert list(tabulate(tmp_path, "main", "workspace")[""].results) == ["main", "workspace (stale)"]


def test_differences_of_an_earlier_command_are_removed(output_directory):
    assert not (output_directory / "photos-of-my-fiw/differences.md").exists()


def test_study_of_release_0_2_is_tabulated(tmp_path):
    directory = extract_released_study("0.2.0", tmp_path).directory
    result = tabulate(directory, "main")[""].results["main"]
    assert result.auc.value == read_json(directory / "metrics/auc.json")["mean"]
    assert result.roc_curve[-1] == 1


def test_study_of_release_0_1_is_rejected(tmp_path):
    with pytest.raises(KinpipeError, match=r"not in the format of kinpipe 0\.2"):
        tabulate(extract_released_study("0.1.0", tmp_path).directory, "main")


@pytest.mark.parametrize(("labels", "message"), [([], "'main' is given twice"), (["a"], "got 1 for 2")])
def test_ambiguous_labels_are_rejected(labels, message, tmp_path):
    with pytest.raises(KinpipeError, match=message):
        run_table(["main", "main"], tmp_path, labels)


def test_users_file_in_the_output_directory_is_not_replaced(study, tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b")
    with chdir(study), pytest.raises(KinpipeError, match=r"did not write .*pairs\.csv"):
        run_table(["main"], tmp_path, [])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a,b"]
