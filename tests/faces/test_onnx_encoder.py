"""ONNX encoders of every pixel range, input type, batch size and image size, and their external data."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

from kinpipe.faces.alignment import crop_arcface_chip, crop_without_margin
from kinpipe.faces.encoders import Encoder
from kinpipe.faces.onnx_encoder import OnnxNetwork, OnnxParams, list_external_paths
from kinpipe.inference.encoder_record import create_encoder_record, load_recorded_encoder
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_values
from tests.helpers.faces import get_face_image, get_face_landmarks
from tests.helpers.onnx_models import write_encoder, write_encoder_with_external_data, write_pooling_encoder

CHIPS = np.random.default_rng(0).integers(256, size=(5, 112, 112, 3), dtype=np.uint8)
RAW = OnnxParams("raw")


@pytest.fixture(autouse=True)
def isolate_user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


def compute_expected_embedding(pixels, axes=(2, 0, 1)):
    vector = (pixels + pixels[:, ::-1]).transpose(axes).ravel()
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("element_type", [TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8])
def test_encoder_accepts_input_type(element_type, tmp_path):
    encoder = Encoder.from_name(write_encoder(tmp_path / "e.onnx", element_type=element_type))
    chip = crop_arcface_chip(get_face_image(), get_face_landmarks(), 112).astype(float)
    expected = compute_expected_embedding(chip if element_type == TensorProto.UINT8 else chip / 127.5 - 1)
    np.testing.assert_allclose(encoder(get_face_image(), get_face_landmarks()), expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "axes"), [(("n", 3, 112, 96), (2, 0, 1)), ((4, 112, 96, 3), (0, 1, 2))])
def test_narrow_input_gets_central_columns(shape, axes, tmp_path):
    encoder = Encoder.from_name(write_encoder(tmp_path / "e.onnx", shape), RAW)
    expected = compute_expected_embedding(
        crop_arcface_chip(get_face_image(), get_face_landmarks(), 112)[:, 8:104].astype(float), axes
    )
    np.testing.assert_allclose(encoder(get_face_image(), get_face_landmarks()), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("batch_size", "output_shape", "expected_sizes"),
    [
        ("n", (0, -1), [5]),
        (1, (0, -1), [1] * 5),
        (3, (0, -1), [3, 3]),
        (8, (0, -1), [8]),
        ("n", (1, 3 * 112 * 112), [1] * 5),  # Declares a dynamic batch size, but supports only 1.
    ],
)
def test_network_runs_largest_supported_batches(batch_size, output_shape, expected_sizes, tmp_path, monkeypatch):
    write_encoder(tmp_path / "e.onnx", (batch_size, 3, 112, 112), output_shape=output_shape)
    network = OnnxNetwork(tmp_path / "e.onnx", RAW)
    sizes = []
    run_session = onnxruntime.InferenceSession.run

    def log_batch_size(session, names, inputs):
        sizes.append(len(inputs["pixels"]))
        return run_session(session, names, inputs)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", log_batch_size)
    np.testing.assert_array_equal(network(CHIPS), CHIPS.transpose(0, 3, 1, 2).reshape(5, -1))
    assert sizes == expected_sizes


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"element_type": TensorProto.INT64}, r"'pixels' of type tensor\(int64\)"),
        ({"shape": (1, 1, 128, 128)}, r"'pixels' .* \[1, 1, 128, 128\]"),
        ({"shape": (1, 3, "h", "w"), "output_shape": (1, 3 * 160 * 160)}, "'pixels' .* fails on images of 112 x 112"),
        ({"element_type": TensorProto.UINT8}, "'pixels' .* must be raw; got 'signed'"),
    ],
)
def test_unsupported_input_is_named(options, expected, tmp_path):
    encoder = Encoder.from_name(write_encoder(tmp_path / "e.onnx", **options), OnnxParams("signed"))
    with pytest.raises(KinpipeError, match=expected):
        encoder(get_face_image(), get_face_landmarks())


@pytest.mark.parametrize(("is_released_record", "crop_chip"), [(False, crop_arcface_chip), (True, crop_without_margin)])
def test_stored_model_keeps_its_128_px_alignment(is_released_record, crop_chip, tmp_path):
    record = create_encoder_record(Encoder.from_name(write_encoder(tmp_path / "e.onnx", ("n", 3, 128, 128)), RAW))
    if is_released_record:
        record = {key: record[key] for key in ("encoder", "encoder_sha256", "onnx")}
    expected = compute_expected_embedding(crop_chip(get_face_image(), get_face_landmarks(), 128).astype(float))
    np.testing.assert_allclose(
        load_recorded_encoder(record)(get_face_image(), get_face_landmarks()), expected, atol=1e-6
    )


def test_changed_external_data_changes_cache_key(tmp_path):
    name = write_encoder_with_external_data(tmp_path / "e.onnx")
    key = hash_values(Encoder.from_name(name))
    (tmp_path / "e.onnx.data").write_bytes(np.float32(-1).tobytes())
    assert hash_values(Encoder.from_name(name)) != key


def test_stored_model_rejects_changed_external_data(tmp_path):
    record = create_encoder_record(Encoder.from_name(write_encoder_with_external_data(tmp_path / "e.onnx")))
    (tmp_path / "e.onnx.data").write_bytes(np.float32(-1).tobytes())
    with pytest.raises(KinpipeError, match="is not the encoder"):
        load_recorded_encoder(record)


def test_missing_external_data_is_named(tmp_path):
    name = write_encoder_with_external_data(tmp_path / "e.onnx")
    (tmp_path / "e.onnx.data").unlink()
    with pytest.raises(KinpipeError, match=r"e\.onnx\.data, which does not exist"):
        Encoder.from_name(name)


def test_external_paths_include_attribute_tensors(tmp_path):
    options = {"all_tensors_to_one_file": False, "convert_attribute": True, "size_threshold": 0}
    write_encoder(tmp_path / "model/e.onnx", save_as_external_data=True, **options)
    paths = list_external_paths(tmp_path / "model/e.onnx")
    assert len(paths) == 2
    assert {tmp_path / "model/e.onnx", *paths} == set((tmp_path / "model").iterdir())


def test_external_data_outside_model_directory_is_rejected(tmp_path):
    model = onnx.load(write_encoder_with_external_data(tmp_path / "e.onnx"), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.data"
    (tmp_path / "e.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(KinpipeError, match="outside its directory"):
        list_external_paths(tmp_path / "e.onnx")


@pytest.mark.parametrize(
    ("operations", "params"),
    [
        ([], {}),
        ([], {"channels": "bgr"}),
        ([("Sub", 127.5, "_minusscalar0"), ("Mul", 1 / 127.5, "_mulscalar0")], {}),
        ([("Sub", 127.5, "Sub_0"), ("Mul", 1 / 127.5, "Mul_1")], {}),
        ([("Div", 127.5, ""), ("Add", -1, "")], {}),
        ([("Sub", 0.5, ""), ("Mul", 2, "")], {"pixels": "unit"}),
    ],
)
def test_pixels_are_normalized_once_in_requested_channel_order(operations, params, tmp_path):
    chip = crop_arcface_chip(get_face_image(), get_face_landmarks(), 112)
    encoder = Encoder.from_name(write_pooling_encoder(tmp_path / "pool.onnx", *operations), OnnxParams(**params))
    ordered_chip = chip[..., ::-1] if "channels" in params else chip
    pooled = cv2.resize(ordered_chip / 127.5 - 1, (4, 4), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(
        encoder(get_face_image(), get_face_landmarks()), compute_expected_embedding(pooled), atol=1e-4
    )
