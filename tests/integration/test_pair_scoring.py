"""`kinpipe score`, multi-photo templates and tri-subject verification, with the models that a study trained."""

import io

import numpy as np
import pandas as pd
import pytest

from kinpipe import api
from kinpipe.evaluation.likelihood import Calibration
from kinpipe.inference.model_file import TrainedModel
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.inference import invoke_cli, invoke_cli_json
from tests.helpers.media import write_face_video
from tests.helpers.photo_sets import save_face

pytestmark = pytest.mark.xdist_group("study")
KAGGLE_PAIRS = ["P00.jpg-P01.jpg", "P00.jpg-gone.jpg"]


@pytest.fixture(autouse=True)
def shared_cache(artifact_cache, tmp_path_factory, monkeypatch):
    """Share one cache between these tests, so that each photo is encoded once."""
    monkeypatch.setenv("KINPIPE_CACHE", str(tmp_path_factory.getbasetemp() / "score-cache"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Four unseen families in FIW's layout, each of three people with two photos."""
    directory = tmp_path_factory.mktemp("families")
    for family, member, index in np.ndindex(4, 3, 2):
        seed = 6 * family + 2 * member + index
        save_face(directory / f"F010{family}/MID{member}/P{member}{index}.jpg", 100 + family, seed)
    return directory


@pytest.fixture
def labelled_list(tmp_path):
    """16 usable pairs, then two with a missing file, of which the last is of a training family."""
    rows = [f"F010{a}/MID0/P00.jpg,F010{b}/MID1/P10.jpg,{int(a == b)},fs,=note" for a, b in np.ndindex(4, 4)]
    rows += ["F0100/MID0/P00.jpg,gone.jpg,1,fs,", "F0003/MID1/P00000_face0.jpg,gone.jpg,1,fs,"]
    (path := tmp_path / "list.csv").write_text("\n".join(["a,b,kin,relation,Note", *rows]))
    return path


@pytest.fixture
def scored_table(labelled_list, root, photo_model):
    return pd.read_csv(io.StringIO(invoke_cli("score", labelled_list, "--root", root, "--model", photo_model).stdout))


@pytest.fixture
def template_model(photo_model, tmp_path):
    """The photo model with one template calibration, 1x2, whose log likelihood ratio is `2 * score - 1`."""
    model = TrainedModel.load(photo_model)
    model.preprocessing["same_person_cosine"] = 1.0  # Synthetic relatives are as similar as twins.
    model.template_calibrations = {"1x2": Calibration(np.array([[2.0, -1.0]] * 3), np.array([-99.0, 99.0]))}
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def triplet(root):
    """The directories of a father, a mother and their child."""
    return [root / f"F0100/MID{member}" for member in range(3)]


def test_output_keeps_the_input_columns_and_escapes_formulas(scored_table):
    assert list(scored_table) == ["a", "b", "kin", "relation", "Note", "score"]
    assert scored_table["Note"][0] == "'=note"


def test_pair_with_a_missing_file_has_no_score(scored_table):
    assert scored_table["score"].isna().tolist() == [False] * 16 + [True] * 2


def test_score_agrees_with_verify(scored_table, root, photo_model):
    row = scored_table.iloc[1]
    assert row["score"] == pytest.approx(api.verify(root / row["a"], root / row["b"], photo_model)["score"], abs=1e-3)


def test_metrics_cover_the_pairs_of_unseen_families(scored_table, labelled_list, root, photo_model):
    summary = api.score(labelled_list, photo_model, root).summary
    metrics = summary["metrics"]
    is_correct = ((scored_table["score"] > 0) == scored_table["kin"])[:16]
    assert metrics["accuracy"] == pytest.approx(is_correct.mean(), abs=1e-4)
    assert metrics["accuracy_of_all"] == pytest.approx(is_correct.sum() / 17, abs=1e-4)
    assert metrics["auc"] > 0.8
    assert metrics["relations"][0]["of"] == "F-S"
    assert summary["pairs_of_training_families"] == 1


def test_kaggle_list_gives_a_submission(root, photo_model, tmp_path):
    (tmp_path / "sample.csv").write_text("img_pair,is_related\n" + "".join(f"{name},0\n" for name in KAGGLE_PAIRS))
    options = ["--root", root / "F0100/MID0", "--model", photo_model, "--out", tmp_path / "out.csv"]
    assert invoke_cli_json("score", tmp_path / "sample.csv", *options)["metrics"] is None
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table) == ["img_pair", "is_related"]
    assert table["img_pair"].tolist() == KAGGLE_PAIRS
    assert 1 > table["is_related"][0] > table["is_related"][1] == 0.5


def test_output_cannot_replace_the_list(labelled_list):
    with pytest.raises(KinpipeError, match="replace the list"):
        invoke_cli("score", labelled_list, "--out", labelled_list)


def test_video_is_embedded_again_only_after_it_changes(video_model, tmp_path, monkeypatch):
    for bpm in (70, 70.5, 100):
        write_face_video(tmp_path / f"{bpm}.mp4", bpm=bpm)
    (tmp_path / "list.csv").write_text("a,b\n70.mp4,70.5.mp4\n100.mp4,70.mp4\n")
    assert (api.score(tmp_path / "list.csv", video_model).table["score"] > 0).tolist() == [True, False]

    write_face_video(tmp_path / "70.5.mp4", bpm=101)
    (tmp_path / "other.csv").write_text("a,b\n70.mp4,70.5.mp4\n")
    assert api.score(tmp_path / "other.csv", video_model).table["score"][0] < 0
    monkeypatch.setattr("kinpipe.inference.embedding_index.embed_files", None)
    assert (api.score(tmp_path / "list.csv", video_model).table["score"] > 0).tolist() == [False, False]


def test_template_has_the_mean_score_and_its_own_calibration(triplet, template_model):
    father, _, child = triplet
    single_scores = [api.verify(photo, child / "P20.jpg", template_model)["score"] for photo in father.iterdir()]
    result = api.verify(father, child / "P20.jpg", template_model)
    assert result["score"] == pytest.approx(np.mean(single_scores) - 0.5, abs=1e-3)
    assert result["likelihood_ratio"] == pytest.approx(np.exp(2 * result["score"]), rel=0.01)


def test_ratio_is_withheld_without_a_two_parent_calibration(triplet, template_model):
    father, mother, child = triplet
    output = invoke_cli("verify", father, child, "--other-parent", mother, "--model", template_model).stdout
    assert "no calibration for two parents" in output


def test_tri_subject_list_agrees_with_verify(triplet, template_model, root, tmp_path):
    father, mother, child = triplet
    (tmp_path / "list.txt").write_text("F0100/MID0 F0100/MID1 F0100/MID2 FMS 1\nF0100/MID0 F0100/MID1 F0101/MID2 FMS 0")
    kin_score, non_kin_score = api.score(tmp_path / "list.txt", template_model, root).table["score"]
    assert non_kin_score < kin_score
    assert kin_score == pytest.approx(api.verify(father, child, template_model, other_parent=mother)["score"], abs=1e-3)


def test_rank_treats_each_directory_as_one_person(triplet, template_model, root):
    result = invoke_cli_json("rank", triplet[2], root, "--people", "--model", template_model)
    assert result["searched"] == 11
    assert result["same_person"] == ["F0100/MID2"]
    assert {row["file"]: row["photos"] for row in result["ranking"][:2]} == {"F0100/MID0": 2, "F0100/MID1": 2}
