"""`kinpipe check`: the study's params, and the controls that the labels will not allow."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.studies import write_params
from kinpipe.cli.main import app
from tests.helpers.signals import make_pulse_table, save_table

SUBJECTS = ["1a", "1b", "2a", "2b"]


def run_check(root, *options):
    return CliRunner().invoke(app, ["check", str(root), *options], catch_exceptions=False).stdout


def write_labels(root, **columns):
    labels = pd.DataFrame({"video": [f"{subject}.csv" for subject in SUBJECTS], "subject": SUBJECTS, **columns})
    labels.to_csv(root / "videos.csv", index=False)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Write two pairs of brothers. Subject 1a has 4 s of pulse, and the others 6 s."""
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "recordings"
    for seed, subject in enumerate(SUBJECTS):
        save_table(make_pulse_table(6 if seed else 4, seed=seed), root / f"{subject}.csv")
    (root / "kinship.csv").write_text("subject_a,subject_b,relation\n1a,1b,B-B\n2a,2b,B-B\n")
    write_labels(root)
    return root


def test_select_seconds_of_the_study_applies(root, tmp_path):
    assert "Unusable" not in run_check(root)
    write_params(tmp_path, select={"seconds": 5})
    output = run_check(root)
    assert "Unusable: 1a.csv: too short" in output
    assert "select.seconds=5.0 from the study's params.yaml" in output


@pytest.mark.parametrize(("data_root", "expected_count"), [("recordings", 2), ("other", 4)])
def test_data_where_applies_to_the_studys_own_data_set(data_root, expected_count, root, tmp_path):
    write_labels(root, age=[10, 12, 20, 22])
    write_params(tmp_path, data={"root": data_root, "where": {"age": {"min": 18}}})
    assert json.loads(run_check(root, "--json"))["videos"] == expected_count


@pytest.mark.parametrize(
    ("columns", "expected_missing", "expected_note"),
    [
        ({}, ["age"], "column `age`"),
        ({"age": [10, "", 20, ""]}, ["age"], "known in 0% of kin pairs"),
        ({"age": [10, "", 20, 22]}, [], "missing in 50% of kin pairs"),
        ({"age": 10}, [], "Visits are unknown"),
        ({"age": 10, "visit": list("xxyy")}, ["visit"], "Relatives share a visit"),
    ],
)
def test_label_gaps_are_announced(columns, expected_missing, expected_note, root):
    write_labels(root, **columns)
    result = json.loads(run_check(root, "--json"))
    assert result["missing"] == expected_missing
    assert expected_note in " ".join(result["notes"])
