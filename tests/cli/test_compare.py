"""`kinpipe compare`, in a git repository that has metrics and no data."""

import json
import subprocess
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from kinpipe.cli.main import app
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.intervals import estimate_difference_interval
from kinpipe.evaluation.paired import build_paired_record
from kinpipe.evaluation.summary import EvaluateParams, summarize_scores
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import write_json
from tests.helpers.scores import make_synthetic_scores


def write_params(directory, method):
    (directory / "params.yaml").write_text(f"decode: {{}}\nroi: {{}}\nrppg:\n  method: {json.dumps(method)}\n")


def run_git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def run_compare(*arguments):
    return CliRunner().invoke(app, ["compare", *arguments], catch_exceptions=False).stdout


def get_result(*arguments):
    return json.loads(run_compare(*arguments, "--json"))["results"][0]


@pytest.fixture
def record_run(tmp_path, monkeypatch):
    """Return a function that writes a run into the workspace. HEAD has a run with no signal."""

    def write_run(test_scores, method="pos", verdict="no_signal", dataset_id="1"):
        test_scores = replace(test_scores, design=replace(test_scores.design, dataset_id=dataset_id))
        write_params(tmp_path, method)
        write_json(summarize_scores(test_scores, EvaluateParams()), tmp_path / "metrics/auc.json")
        write_json({"verdict": verdict}, tmp_path / "metrics/controls.json")
        write_json([build_paired_record(test_scores)], tmp_path / "metrics/paired/videos.json")

    monkeypatch.chdir(tmp_path)
    write_run(make_synthetic_scores(0, seed=0))
    run_git("init", "--initial-branch=main")
    run_git("add", "--all")
    run_git("commit", "--message", "Baseline")
    return write_run


def test_significant_change_has_the_paired_interval_of_the_scores(record_run, tmp_path):
    before, after = make_synthetic_scores(0, seed=0), make_synthetic_scores(0.5, seed=0)
    record_run(after, "chrom", "pulse_signal")
    result = get_result()
    expected = estimate_difference_interval(compute_mean_auc(after.table) - compute_mean_auc(before.table))
    assert result["exceeds_noise"] is True
    assert result["a"]["verdict"] == "no_signal"
    assert result["b"]["verdict"] == "pulse_signal"
    assert [row["of"] for row in result["aucs"] if "ci_low" in row] == [
        "mean",
        "F-S",
        "F-D",
        "M-S",
        "M-D",
        "B-B",
        "S-B",
        "S-S",
    ]
    mean = result["aucs"][0]
    assert (mean["ci_low"], mean["ci_high"]) == pytest.approx((expected.low, expected.high), abs=0.005)
    assert get_result("workspace", "HEAD")["aucs"][0]["ci_low"] == -mean["ci_high"]


def test_paired_record_holds_no_subject_names(record_run, tmp_path):
    stored = (tmp_path / "metrics/paired/videos.json").read_text()
    assert not any(f'"{name}"' in stored for name in make_synthetic_scores(0, seed=0).table["subject_a"])


def test_identical_runs_are_reported_as_the_same(record_run):
    assert get_result()["conclusion"] == "The results are the same."


def test_change_within_noise_is_not_significant(record_run):
    record_run(make_synthetic_scores(0, seed=1))
    assert "is within chance and training noise" in run_compare()


@pytest.mark.parametrize(
    ("pairs_seed", "dataset_id", "reason"), [(1, "1", "test pairs differ"), (0, "2", "their data, labels")]
)
def test_runs_with_different_pairs_or_data_are_not_paired(pairs_seed, dataset_id, reason, record_run):
    record_run(make_synthetic_scores(2, 0, pairs_seed), dataset_id=dataset_id)
    result = get_result()
    assert result["paired"] is False
    assert result["exceeds_noise"] is None
    assert list(result["aucs"][0]) == ["of", "a", "b"]
    assert reason in run_compare("--md")


def test_stale_paired_record_is_not_used(record_run):
    record_run(make_synthetic_scores(2, seed=0))
    run_git("checkout", "metrics/paired")
    assert "workspace has no record" in get_result()["conclusion"]


def test_experiments_and_remote_branches_are_resolved(record_run, tmp_path, tmp_path_factory, monkeypatch):
    run_git("switch", "--create", "better")
    record_run(make_synthetic_scores(0.5, seed=0), "<b>@all|*x*")
    run_git("commit", "--all", "--message", "Change")
    run_git("update-ref", "refs/exps/ab/cdef/bold-idea", "HEAD")
    expected = get_result("main", "bold-idea")
    run_git("clone", tmp_path, clone := tmp_path_factory.mktemp("clone"))
    monkeypatch.chdir(clone / "metrics")
    assert get_result("main") == expected
    assert r"\<b\>@&zwj;all\|\*x\*" in run_compare("main", "--md")
    with pytest.raises(KinpipeError, match="Did you mean 'better'"):
        run_compare("beter")


def test_results_older_than_their_params_are_flagged(record_run, tmp_path):
    write_json({"stages": {"rppg": {"params": {"params.yaml": {"rppg": {"method": "pos"}}}}}}, tmp_path / "dvc.lock")
    assert "out of date" not in run_compare()
    write_params(tmp_path, "chrom")
    assert "The results of workspace may be out of date: dvc repro would run rppg" in run_compare()
