"""Cross-validation of pulse networks."""

import numpy as np
import pytest
import torch

from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.models import cross_validation
from kinpipe.models.catalogue import Architecture
from kinpipe.models.train_params import TrainParams
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.gpu_errors import OUT_OF_MEMORY_ERRORS
from tests.helpers.training import cross_validate


def compute_test_auc(name):
    return compute_mean_auc(
        cross_validate(Architecture(name), TrainParams(max_steps=60)).query("split == 'test'")
    ).value


@pytest.fixture(scope="module")
def auc_by_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("KINPIPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        return {name: compute_test_auc(name) for name in ("attention_cnn", "invariant", "harmonics")}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["invariant", "harmonics"])
def test_phase_invariant_model_detects_kinship(name, auc_by_model):
    assert auc_by_model[name] > 0.8


@pytest.mark.slow
def test_invariant_model_outperforms_attention_cnn_at_random_phase(auc_by_model):
    assert auc_by_model["invariant"] > auc_by_model["attention_cnn"] + 0.1


def test_diverged_training_raises():
    with pytest.raises(KinpipeError, match=r"Lower train\.lr"):
        cross_validate(Architecture(), TrainParams(lr=1e20, max_steps=10))


def test_unknown_device_raises(monkeypatch):
    monkeypatch.setenv("KINPIPE_DEVICE", "cuda:99")
    with pytest.raises(KinpipeError, match="has only cpu"):
        cross_validate(Architecture(), TrainParams())


def test_cpu_training_makes_no_cuda_call(monkeypatch):
    for name in ("is_available", "device_count", "is_current_stream_capturing", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, None)
    for name in ("is_available", "current_stream"):
        monkeypatch.setattr(torch.accelerator, name, None)
    assert np.isfinite(cross_validate(Architecture(), TrainParams(max_steps=1))["score"]).all()


@pytest.mark.parametrize("error", OUT_OF_MEMORY_ERRORS, ids=repr)
def test_jobs_are_halved_when_out_of_memory(error, monkeypatch):
    def run_on_small_gpu(_, jobs, *__):
        if len(jobs) > 3:
            raise error
        return [(job, len(jobs)) for job in jobs]

    monkeypatch.setattr(cross_validation, "run_jobs", run_on_small_gpu)
    results = cross_validation._run_jobs_within_memory(None, list("abcde"), None, None)
    assert results == [("a", 2), ("b", 2), ("c", 3), ("d", 3), ("e", 3)]
