"""Batching and device fallback of face encoding, with a simulated GPU."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

from kinpipe.datasets.source import Source
from kinpipe.faces import batch_encoding
from kinpipe.faces.encoders import ENCODERS, Encoder, FaceNetwork, encode_photos
from kinpipe.faces.inference import DeviceLoader, embed_chips
from kinpipe.faces.video_embeddings import encode_videos
from kinpipe.runtime.cache import copy_entries, get_cache_root, to_content_id
from kinpipe.runtime.hashing import hash_files
from kinpipe.video.align import AlignParams
from kinpipe.video.cached_alignment import align_videos
from kinpipe.video.crop_index import decode_videos
from kinpipe.video.decode import DecodeParams
from tests.helpers.faces import get_face_image, get_face_landmarks
from tests.helpers.media import write_face_video
from tests.helpers.onnx_models import write_encoder

CHIPS = np.random.default_rng(0).integers(256, size=(5, 150, 150, 3), dtype=np.uint8)


def subsample_chips(chips):
    return chips[:, ::16, ::16].reshape(len(chips), -1).astype(np.float32)


@pytest.fixture
def simulated_gpu(monkeypatch):
    monkeypatch.setattr("kinpipe.runtime.device.select_device", lambda: torch.device("cuda:1"))


@pytest.fixture
def photos(tmp_path):
    """Return the paths and the face table of seven distinct photos."""
    paths = [tmp_path / f"{index}.png" for index in range(7)]
    for index, path in enumerate(paths):
        Image.fromarray(np.roll(get_face_image(), 9 * index, axis=0)).save(path)
    return paths, pd.DataFrame({"hash": hash_files(paths), "turns": 0, "landmarks": [get_face_landmarks().ravel()] * 7})


@pytest.fixture
def register_encoder(monkeypatch, request):
    """Return a function that makes an `Encoder` from a `load`, under a unique name: networks are cached by name."""

    def register_load(load):
        monkeypatch.setitem(ENCODERS, request.node.name, FaceNetwork(load))
        return Encoder.from_name(request.node.name)

    return register_load


def encode_one_at_a_time(encoder, paths):
    return np.array([encoder(np.asarray(Image.open(path)), get_face_landmarks()) for path in paths])


def test_gpu_encodes_missing_photos_in_batches(simulated_gpu, photos, register_encoder, monkeypatch):
    monkeypatch.setattr(batch_encoding, "_GPU_BATCH_SIZE", 3)
    monkeypatch.setattr(batch_encoding, "_CHUNK_SIZE", 4)
    calls = []

    def load_on_device(_, device):
        return lambda chips: calls.append((device, len(chips))) or subsample_chips(chips)

    encoder = register_encoder(DeviceLoader(load_on_device))
    paths, faces = photos
    encode_photos(encoder, paths[:1], faces[:1])
    calls.clear()
    vectors = encode_photos(encoder, paths, faces)
    assert calls == [("cuda:1", size) for size in (2, 6, 2, 4)]  # A trial batch, then 3 + 1 + 2 faces with flips.
    np.testing.assert_array_equal(vectors, encode_one_at_a_time(encoder, paths))


def test_encoder_that_fails_on_gpu_falls_back_to_cpu(simulated_gpu, photos, register_encoder, caplog):
    def fail_forward(_):
        raise RuntimeError("Expected all tensors to be on the same device")

    encoder = register_encoder(DeviceLoader(lambda _, device: subsample_chips if device == "cpu" else fail_forward))
    np.testing.assert_array_equal(encode_photos(encoder, *photos), encode_one_at_a_time(encoder, photos[0]))
    assert "cannot run on cuda:1 (Expected all tensors" in caplog.text


def test_plain_load_function_stays_on_cpu(simulated_gpu, photos, register_encoder):
    encoder = register_encoder(lambda _: subsample_chips)
    np.testing.assert_array_equal(encode_photos(encoder, *photos), encode_one_at_a_time(encoder, photos[0]))


def test_onnx_encoder_requests_cuda_provider(simulated_gpu, photos, tmp_path, monkeypatch):
    requested = []

    class CudaSession(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            requested.append(providers[0])
            super().__init__(path, options, providers[1:])

        def get_providers(self):
            return ["CUDAExecutionProvider"]

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", CudaSession)
    encode_photos(Encoder.from_name(write_encoder(tmp_path / "e.onnx")), *photos)
    assert [(name, options["device_id"]) for name, options in requested] == [("CUDAExecutionProvider", "1")]


def test_batch_is_halved_when_out_of_memory():
    def run_on_small_gpu(chips):
        if len(chips) > 3:
            raise torch.AcceleratorError("CUDA error: out of memory")
        return subsample_chips(chips)

    expected = embed_chips(subsample_chips, CHIPS, "custom")
    np.testing.assert_array_equal(embed_chips(run_on_small_gpu, CHIPS, "custom"), expected)


def test_video_faces_match_between_gpu_batches_and_cpu_workers(tmp_path, register_encoder, monkeypatch):
    paths = [write_face_video(tmp_path / f"{tone}.mp4", seconds=1, tone=tone) for tone in (0.3, 0.7)]
    sources = {to_content_id(digest): Source(path) for digest, path in zip(hash_files(paths), paths, strict=True)}
    decode_videos(sources, DecodeParams(), tmp_path / "index.parquet")
    copy_entries(align_videos(tmp_path / "index.parquet", AlignParams()), tmp_path / "landmarks")
    encoder = register_encoder(DeviceLoader(lambda _, device: subsample_chips))
    arguments = (tmp_path / "index.parquet", tmp_path / "landmarks", list(sources), encoder)
    expected = encode_videos(*arguments)
    shutil.rmtree(get_cache_root() / "embeddings")
    monkeypatch.setattr("kinpipe.runtime.device.select_device", lambda: torch.device("cuda:0"))
    monkeypatch.setattr(batch_encoding, "_encode_on_cpu", None)
    np.testing.assert_array_equal(encode_videos(*arguments), expected)
    assert not np.array_equal(*expected)
