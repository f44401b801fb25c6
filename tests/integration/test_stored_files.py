"""Stored files of every release load intact, or raise an error that names the file."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from kinpipe import api
from kinpipe.inference.model_file import TrainedModel
from kinpipe.runtime.dlib_weights import ENCODER_FILENAME, SHA256_BY_FILENAME
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.photo_sets import save_face
from tests.helpers.pulse_traces import make_pulse_traces
from tests.helpers.studies import CHECKOUT

VERSION_1 = CHECKOUT / "tests/version1"
EDITS = st.lists(st.tuples(st.floats(0, 0.999), st.binary(max_size=3), st.integers(0, 3)), min_size=1, max_size=3)


def apply_edits(data, edits, byte_limit=None):
    """Apply each (relative position, replacement, replaced length) of `edits` within the first `byte_limit` bytes."""
    for fraction, replacement, length in edits:
        offset = int(fraction * (byte_limit or len(data)))
        data = data[:offset] + replacement + data[offset + length :]
    return data


@pytest.fixture(scope="module")
def version_1(tmp_path_factory):
    """The released tables, with a synthetic model. Its layout and checksum are those that release 0.1 wrote."""
    directory = shutil.copytree(VERSION_1, tmp_path_factory.mktemp("released") / "version1")
    arrays = {
        "mean": np.zeros(1280, np.float32),
        "matrix": np.eye(1280, 2, dtype=np.float32),
        "calibration.lines": np.array([[1.0, 0], [0.9, 0], [1.1, 0]]),
        "calibration.seen": np.array([-3.0, 3]),
    }
    source = {"dataset": "fixture (synthetic)", "synthetic": True, "protocol": "kfold"}
    metadata = {
        "kind": "photos",
        "preprocessing": {"encoder": "dlib", "encoder_sha256": SHA256_BY_FILENAME[ENCODER_FILENAME]},
        "scale": [0.5, 0.25],
        "held_out": {**source, "auc": 0.8, "ci_low": 0.7, "ci_high": 0.9, "p_value": 0.001, "verdict": "face_signal"},
        "checksum": "2169c64b1d31ad0ea72d3e162d368949",
        "format_version": 1,
    }
    save_file(arrays, directory / "model.photos.safetensors", {"kinpipe": json.dumps(metadata)})
    return directory


@pytest.fixture(scope="module")
def current_files(version_1, tmp_path_factory):
    directory = tmp_path_factory.mktemp("current")
    TrainedModel.load(version_1 / "model.photos.safetensors").save(directory / "model")
    make_pulse_traces(2.6, 10).save(directory / "traces")
    return directory


def test_version_1_scores_load():
    assert api.metrics(VERSION_1 / "scores.parquet")["mean"] == 0.75


def test_version_1_photo_model_keeps_its_calibration(version_1, tmp_path):
    for family in (1, 2):
        save_face(tmp_path / f"{family}.png", family, seed=family)
    result = api.verify(tmp_path / "1.png", tmp_path / "2.png", version_1 / "model.photos.safetensors")
    assert result["likelihood_ratio"] == pytest.approx(np.exp(result["score"]), rel=0.01)
    assert result["model"]["auc"] == 0.8


@pytest.mark.parametrize(
    ("original", "replacement"),
    [(b"[0.5, 0.25]", b"[0.5, 0.75]"), (b"0.7,", b"0.4,"), (b'version\\": 3', b'version\\": 1')],
)
def test_model_checksum_covers_the_metadata(original, replacement, current_files, tmp_path):
    content = (current_files / "model").read_bytes()
    assert original in content
    (tmp_path / "model").write_bytes(content.replace(original, replacement))
    with pytest.raises(KinpipeError, match="model is damaged"):
        TrainedModel.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "token"),
    [
        *(("model.photos.safetensors", token) for token in (b"verdict", b"ci_low", b"encoder_sha256", b"photos")),
        *(("scores.parquet", token) for token in (b"weight", b"dataset", b"F-S")),
    ],
)
def test_corrupt_token_in_a_version_1_file_is_rejected(name, token, version_1, tmp_path):
    corrupt_token = b"F-\xff" if token == b"F-S" else token.upper()
    (tmp_path / name).write_bytes((version_1 / name).read_bytes().replace(token, corrupt_token))
    with pytest.raises(KinpipeError, match=f"{name} is damaged"):
        (api.metrics if name.endswith("parquet") else TrainedModel.load)(tmp_path / name)


@settings(max_examples=300)
@given(EDITS, st.booleans())
def test_edited_model_is_unchanged_or_rejected(current_files, edits, same_length):
    content = (current_files / "model").read_bytes()
    edits = [
        (fraction, replacement, len(replacement) if same_length else length) for fraction, replacement, length in edits
    ]
    (current_files / "edited").write_bytes(apply_edits(content, edits, byte_limit=1000))
    try:
        TrainedModel.load(current_files / "edited").save(current_files / "resaved")
    except KinpipeError as error:
        assert "edited" in str(error)
    else:
        assert (current_files / "resaved").read_bytes() == content


@settings(max_examples=150)
@given(EDITS)
def test_edited_traces_are_unchanged_or_rejected(current_files, edits):
    same_length = [(fraction, replacement, len(replacement)) for fraction, replacement, _ in edits]
    (current_files / "edited").write_bytes(apply_edits((current_files / "traces").read_bytes(), same_length))
    try:
        result = api.Traces.load(current_files / "edited")
    except KinpipeError as error:
        assert "edited" in str(error)
    else:
        assert np.array_equal(result.rgb, make_pulse_traces(2.6, 10).rgb)


@pytest.mark.parametrize("read", [api.pulses, api.metrics, TrainedModel.load])
def test_directory_is_rejected(read, tmp_path):
    with pytest.raises(KinpipeError, match=r"a (directory|folder)"):
        read(tmp_path)


@pytest.mark.parametrize("read", [api.pulses, api.metrics, TrainedModel.load])
def test_truncated_file_is_named_in_the_error(read, current_files, tmp_path):
    (tmp_path / "truncated").write_bytes((current_files / "traces").read_bytes()[:999])
    with pytest.raises(KinpipeError, match="truncated is"):
        read(tmp_path / "truncated")
