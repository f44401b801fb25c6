"""`api.metrics` on validation scores, whose pairs have a model and no fold."""

import pandas as pd
import pytest

from kinpipe import api
from kinpipe.protocol.tables import ProtocolMetadata, Scores


@pytest.fixture
def validation_table():
    """Return the scores of two models on different scales, with AUCs of 1 and 0.5."""
    rows = [
        (model, kin, 10 * model + (kin if model == 0 else family % 2), family, family if kin else (family + 1) % 6)
        for model in (0, 1)
        for kin in (True, False)
        for family in range(6)
    ]
    table = pd.DataFrame(rows, columns=["model", "kin", "score", "family_a", "family_b"])
    subjects = {"subject_a": table["family_a"], "subject_b": table["family_b"] + 6}
    return table.assign(
        split="val", fold=pd.array([None] * len(table), "Int64"), relation="F-S", weight=1.0, **subjects
    )


def test_validation_file_gives_mean_auc_over_models(validation_table, tmp_path):
    design = ProtocolMetadata(dataset="test", dataset_id="0", synthetic=True, protocol="loso")
    Scores(validation_table, design).save(tmp_path / "validation_scores.parquet")
    assert api.metrics(tmp_path / "validation_scores.parquet")["mean"] == 0.75


def test_validation_table_gives_mean_auc_over_models(validation_table):
    assert api.metrics(validation_table)["mean"] == 0.75


def test_missing_folds_are_rejected_without_a_model_column(validation_table):
    with pytest.raises(api.KinpipeError, match="'fold' with no missing values"):
        api.metrics(validation_table.drop(columns="model"))
