"""Resolution and validation of face encoders, and their records in stored models."""

import numpy as np
import pytest
import torch

from kinpipe.faces.detection import find_faces
from kinpipe.faces.encoders import Encoder, encode_photos, torch_network
from kinpipe.faces.onnx_encoder import OnnxParams
from kinpipe.inference.encoder_record import create_encoder_record, load_recorded_encoder
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_files
from tests.helpers.onnx_models import write_pooling_encoder
from tests.helpers.photo_sets import save_face


@pytest.fixture
def stored_encoder(tmp_path, monkeypatch):
    """Return an ONNX encoder in `tmp_path`, and the record that a model stores for it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    name = write_pooling_encoder(tmp_path / "pool.onnx", ("Sub", 127.5, "Sub_0"), ("Mul", 1 / 127.5, "Mul_1"))
    encoder = Encoder.from_name(name, OnnxParams(channels="bgr"))
    return encoder, create_encoder_record(encoder)


def test_constant_embeddings_are_rejected(tmp_path):
    photos = [tmp_path / f"{family}.png" for family in range(6)]
    for family, path in enumerate(photos):
        save_face(path, family, family)
    name = write_pooling_encoder(tmp_path / "pool.onnx", ("Sub", 127.5, ""), ("Div", 127.5, ""))
    faces = find_faces(photos, [0] * 6, hash_files(photos))
    assert encode_photos(Encoder.from_name(name), photos, faces).shape == (6, 48)
    with pytest.raises(KinpipeError, match=r"same vector.*faces\.onnx\.pixels"):
        encode_photos(Encoder.from_name(name, OnnxParams("signed")), photos, faces)  # Normalizes the pixels twice.


def test_non_finite_embeddings_are_rejected():
    with pytest.raises(KinpipeError, match="NaN or infinite"):
        Encoder.from_name("dlib").validate_embeddings(np.float32([[1, np.nan]]), 1)


def test_misspelled_name_gets_suggestion():
    with pytest.raises(KinpipeError, match="Did you mean 'dlib'"):
        Encoder.from_name("dlb")


def test_directory_is_rejected(tmp_path):
    with pytest.raises(KinpipeError) as raised:
        Encoder.from_name(str(tmp_path))
    message = str(raised.value).replace(str(tmp_path), "")
    assert "directory" in message or "folder" in message


def test_invalid_onnx_file_is_rejected(tmp_path):
    (tmp_path / "text.onnx").write_text("no model")
    with pytest.raises(KinpipeError, match="not an ONNX"):
        Encoder.from_name(str(tmp_path / "text.onnx"))


def test_record_resolves_without_storing_path(stored_encoder, tmp_path):
    encoder, record = stored_encoder
    assert str(tmp_path) not in str(record)
    assert load_recorded_encoder(record) == encoder


def test_record_on_another_host_needs_models_directory(stored_encoder, tmp_path, monkeypatch):
    encoder, record = stored_encoder
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another home"))
    with pytest.raises(KinpipeError, match=r"pool\.onnx.*KINPIPE_MODELS"):
        load_recorded_encoder(record)
    monkeypatch.setenv("KINPIPE_MODELS", str(tmp_path))
    assert load_recorded_encoder(record) == encoder


def test_version_1_record_keeps_its_pixel_range(stored_encoder):
    encoder, _ = stored_encoder
    record = {"encoder": str(encoder.path), "encoder_sha256": encoder.sha256}
    assert load_recorded_encoder(record).onnx == OnnxParams("signed")


def test_record_rejects_changed_weights(stored_encoder):
    encoder, record = stored_encoder
    write_pooling_encoder(encoder.path)
    with pytest.raises(KinpipeError, match="is not the encoder that this model was trained on"):
        load_recorded_encoder(record)


def test_torch_encoder_runs_on_given_device():
    module = torch.nn.Conv2d(3, 4, 150)
    devices = []
    module.register_forward_pre_hook(lambda _, inputs: devices.extend([inputs[0].device, module.weight.device]))
    with pytest.raises(NotImplementedError, match="meta tensor"):  # The result has no data to copy to the host.
        torch_network(lambda _: module).load_on_device(None, "meta")(np.zeros((5, 150, 150, 3), np.uint8))
    assert devices == [torch.device("meta")] * 2
