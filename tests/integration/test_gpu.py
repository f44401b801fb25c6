"""Compares a real GPU with the CPU. `make test-gpu` runs these without conftest.py; they are skipped on a CPU."""

from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from kinpipe.faces import dlib_resnet
from kinpipe.faces.inference import embed_chips, load_torch_module
from kinpipe.models.catalogue import MODELS, Architecture
from kinpipe.models.inference import embed_windows
from kinpipe.models.photo import vgg_training
from kinpipe.models.photo.vgg import VggParams
from kinpipe.models.train_params import AugmentParams, TrainParams
from kinpipe.models.training import train_models
from kinpipe.runtime.device import select_device
from kinpipe.runtime.memory import is_out_of_memory
from tests.helpers.networks import STOCK_NETWORKS
from tests.helpers.training import DropoutNetwork, get_signals, list_tasks

pytestmark = pytest.mark.skipif(select_device().type == "cpu", reason="needs a GPU")
CHIPS = np.random.default_rng(0).integers(256, size=(8, 150, 150, 3), dtype=np.uint8)
# IEEE float32 inference differs between devices by about 1e-6, and TF32 by about 3e-4.
INFERENCE_TOLERANCE = 2e-5
# Adam divides by the gradient's magnitude, which amplifies rounding errors in gradients near zero.
TRAINING_TOLERANCE = 1e-2
STABLE_TRAINING_TOLERANCE = 1e-4  # Where that does not occur, rounding errors stay under 1e-5.
TRAINING_OPTIONS = {"weight_decay": 0.1, "schedule": "cosine", "augment": AugmentParams(0.3, 0.3, 0.2)}


def compute_relative_error(actual, expected):
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    print(f"Relative error: {error:.1e}")
    return error


@pytest.fixture(autouse=True)
def register_networks(monkeypatch):
    for name, network_class in STOCK_NETWORKS.items():
        monkeypatch.setitem(MODELS, name, network_class)
    monkeypatch.setattr("kinpipe.models.attention_cnn.get_half_dtype", lambda _: None)  # A float32 CPU reference.


def train_ensemble(name, device, step_count=10, **options):
    """Train three models. Return the network, each model's weights, and 64 windows on `device`."""
    params = TrainParams(max_steps=step_count, check_every=step_count, **options)
    signals = get_signals().to(device)
    network, results = train_models(signals, list_tasks(3), Architecture(name), params)
    return network, [model.weights for model in results], signals[:64]


def train_and_embed(name, device, **options):
    network, all_weights, windows = train_ensemble(name, device, **options)
    return np.array([embed_windows(network, weights, windows) for weights in all_weights])


@pytest.mark.parametrize("name", ["invariant", "harmonics"])
def test_float32_training_matches_cpu(name):
    actual, expected = (train_and_embed(name, device) for device in (select_device(), "cpu"))
    assert compute_relative_error(actual, expected) < TRAINING_TOLERANCE


@pytest.mark.parametrize(("optimizer", "step_count"), [("sgd", 10), ("adam", 1)])
def test_float32_attention_cnn_training_matches_cpu(optimizer, step_count):
    """test_vectorized_training.py compares more Adam steps, in float64.

    After ten in float32, one rounding error in the input changes the result by over 1e-2, on a single CPU too.
    """
    options = {"step_count": step_count, "optimizer": optimizer}
    embeddings = np.array([train_and_embed("attention_cnn", device, **options) for device in (select_device(), "cpu")])
    # The last bias cancels in every distance, so its gradient is only rounding error, which Adam normalizes.
    actual, expected = embeddings - embeddings.mean(2, keepdims=True)
    assert compute_relative_error(actual, expected) < STABLE_TRAINING_TOLERANCE


@pytest.mark.parametrize("name", ["resnet", "gru", "lstm", "transformer"])
@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_stock_network_with_every_option_matches_cpu(name, optimizer):
    actual, expected = (
        train_and_embed(name, device, optimizer=optimizer, **TRAINING_OPTIONS) for device in (select_device(), "cpu")
    )
    assert compute_relative_error(actual, expected) < TRAINING_TOLERANCE


@pytest.mark.parametrize("name", ["attention_cnn", "invariant", "harmonics", "resnet", "gru", "lstm", "transformer"])
def test_float32_inference_matches_cpu(name):
    network, (weights, *_), windows = train_ensemble(name, select_device())
    actual = embed_windows(network, weights, windows)
    expected = embed_windows(network.cpu(), {key: tensor.cpu() for key, tensor in weights.items()}, windows.cpu())
    assert compute_relative_error(actual, expected) < INFERENCE_TOLERANCE


def test_torch_dropout_is_reproducible_and_differs_between_models(monkeypatch):
    monkeypatch.setitem(MODELS, "dropout", DropoutNetwork)
    arguments = get_signals().to(select_device()), 2 * list_tasks(1), Architecture("dropout"), TrainParams(max_steps=10)
    first_run, second_run = ([model.val_loss for model in train_models(*arguments)[1]] for _ in range(2))
    assert first_run == second_run
    assert first_run[0] != pytest.approx(first_run[1], rel=1e-5)


def test_oversized_allocation_is_out_of_memory():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(1 << 42, device=select_device())
    assert is_out_of_memory(raised.value)


def generate_dlib_tensors(_):
    """Yield random weights in the layout of dlib's file."""
    generator = torch.Generator().manual_seed(0)
    input_count = 3
    for output_count, size in [(32, 7), *((width, 3) for width in np.repeat(dlib_resnet._BLOCK_WIDTHS, 2))]:
        fan_in = input_count * size**2
        yield torch.randn(output_count * (fan_in + 1), generator=generator) / fan_in**0.5
        yield torch.rand(2 * output_count, generator=generator)
        input_count = output_count


def test_dlib_encoder_matches_cpu(monkeypatch):
    monkeypatch.setattr(dlib_resnet, "parse_dlib_tensors", generate_dlib_tensors)
    actual, expected = (
        embed_chips(dlib_resnet.DlibResnet(Path(__file__), device).compute_features, CHIPS, "dlib")
        for device in (str(select_device()), "cpu")
    )
    assert compute_relative_error(actual, expected) < INFERENCE_TOLERANCE


def test_torch_encoder_matches_cpu():
    def build_module(_):
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Conv2d(3, 32, 16, 16), torch.nn.Flatten(), torch.nn.Linear(32 * 81, 64))

    actual, expected = (
        embed_chips(load_torch_module(build_module, None, device), CHIPS, "custom")
        for device in (str(select_device()), "cpu")
    )
    assert compute_relative_error(actual, expected) < INFERENCE_TOLERANCE


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_vgg_learns_and_resumes_exactly(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(vgg_training, "compute_fingerprint", lambda *_: "")  # It needs grimp.
    monkeypatch.setattr(vgg_training, "get_half_dtype", lambda _: dtype)
    rng = np.random.default_rng(0)
    colors = rng.uniform(30, 220, (200, 3, 1, 1)).repeat(2, axis=0)  # Photos 2i and 2i + 1 share a color.
    images = torch.from_numpy(rng.normal(colors, 8, (400, 3, 32, 32)).astype(np.uint8))
    photos = pd.DataFrame({"hash": list(map(str, range(400)))})
    first_photos = np.arange(0, 400, 2).repeat(2)
    is_kin = np.arange(400) % 2 == 0
    splits = [*repeat("train", 320), *repeat("val", 80)]
    rows = pd.DataFrame(
        {
            "a": first_photos,
            "b": np.where(is_kin, first_photos + 1, first_photos - 1) % 400,
            "kin": is_kin,
            "split": splits,
        }
    )

    def train_vgg(cache_name, epochs):
        monkeypatch.setenv("KINPIPE_CACHE", str(tmp_path / cache_name))
        params = VggParams("random", width=1 / 16, input_px=32, epochs=epochs, batch_size=16)
        return vgg_training.train_vgg(images, rows, photos, params)

    expected_rows, history = train_vgg("uninterrupted", 12)
    train_vgg("resumed", 5)
    pd.testing.assert_frame_equal(train_vgg("resumed", 12)[0], expected_rows, check_exact=True)
    assert history["val_accuracy"].max() > 0.75
