"""Micro-batching, checkpoints and epoch selection of the Siamese VGG."""

from dataclasses import replace

import pandas as pd
import pytest
import torch

from kinpipe.models.photo import vgg_training
from kinpipe.models.photo.vgg import SiameseVgg, VggParams
from tests.helpers.photo_training import SMALL_VGG_PARAMS, generate_random_images


def train_on_four_pairs(labels, splits, epoch_count):
    photos = pd.DataFrame({"hash": list("abcdefgh")})
    rows = pd.DataFrame({"a": range(4), "b": range(4, 8), "kin": labels, "split": splits})
    return vgg_training.train_vgg(
        generate_random_images(8), rows, photos, replace(SMALL_VGG_PARAMS, epochs=epoch_count)
    )


def test_optimizer_uses_foreach_on_accelerator():
    params = VggParams("random")
    with torch.device("meta"):
        optimizer = vgg_training._create_optimizer(SiameseVgg(params), params, torch.device("meta"))
    assert optimizer.defaults["foreach"]


@pytest.mark.parametrize("message", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_micro_batches_after_out_of_memory_match_full_batch(message, monkeypatch):
    monkeypatch.setattr(vgg_training, "get_half_dtype", lambda _: None)
    reference, trainer = (vgg_training.VggTrainer(generate_random_images(40), SMALL_VGG_PARAMS, None) for _ in range(2))

    def limit_batch_size(_, inputs):
        if len(inputs[0]) > 10:
            raise torch.AcceleratorError(message)

    trainer.network.register_forward_pre_hook(limit_batch_size)
    arguments = (0, torch.arange(40).view(2, 20), torch.arange(20) % 2.0)
    assert trainer.train_epoch(*arguments) == pytest.approx(reference.train_epoch(*arguments), rel=1e-4)
    assert trainer.micro_batch_size == 4
    torch.testing.assert_close(trainer.network.state_dict(), reference.network.state_dict(), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("first_dtype", "second_dtype"), [(torch.bfloat16, torch.float16), (torch.float16, None)])
def test_checkpoint_resumes_at_another_precision(first_dtype, second_dtype, monkeypatch, caplog):
    caplog.set_level("INFO", vgg_training.__name__)
    labels, splits = [True, False] * 2, ["train", "train", "val", "val"]
    monkeypatch.setattr(vgg_training, "get_half_dtype", lambda _: first_dtype)
    _, first_history = train_on_four_pairs(labels, splits, epoch_count=1)
    monkeypatch.setattr(vgg_training, "get_half_dtype", lambda _: second_dtype)
    _, history = train_on_four_pairs(labels, splits, epoch_count=2)
    assert "Resuming after epoch 1" in caplog.messages
    assert history["epoch"].tolist() == [1, 2]
    pd.testing.assert_frame_equal(history.iloc[:1], first_history, check_exact=True)


def test_scores_come_from_best_validation_epoch(monkeypatch):
    def set_constant_score(trainer, epoch_index, *_):
        """Make the classifier return one score for all pairs, which is correct only after the second epoch."""
        output_layer = trainer.network.classifier[-1]
        output_layer.weight.data.zero_()
        output_layer.bias.data = torch.tensor([0.0, (-1.0, 2.0, -3.0, -4.0)[epoch_index]])
        return 0.0

    monkeypatch.setattr(vgg_training.VggTrainer, "train_epoch", set_constant_score)
    for epoch_count in (3, 4):  # The second run resumes from the checkpoint of the first.
        rows, history = train_on_four_pairs(True, ["train", "val", "test", "test"], epoch_count)
        assert history["val_accuracy"].tolist() == [0, 1, 0, 0][:epoch_count]
        assert rows["score"].tolist() == [2.0] * 4
