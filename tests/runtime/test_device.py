"""Device selection, with simulated GPUs."""

import pytest
import torch

from kinpipe.runtime.device import _probe_gpu, select_device, set_tf32
from kinpipe.runtime.errors import KinpipeError

NO_KERNEL_MESSAGE = "CUDA error: no kernel image is available for execution on the device"


BUSY_MESSAGE = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


@pytest.fixture
def simulate_gpus(monkeypatch):
    """Return a function that simulates one GPU for each argument: its error message, or None if it works."""

    def install_gpus(*messages):
        def allocate_ones(size, device):
            if message := messages[torch.device(device).index]:
                raise torch.AcceleratorError(f"{message}\nCUDA kernel errors might be asynchronously reported")
            return torch.zeros(size)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(messages))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(messages))
        monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
        monkeypatch.setattr(torch, "ones", allocate_ones)

    monkeypatch.delenv("KINPIPE_DEVICE")
    monkeypatch.setattr("kinpipe.runtime.device._probe_gpu", _probe_gpu.__wrapped__)
    return install_gpus


def test_select_device_falls_back_to_cpu_for_unsupported_gpu(simulate_gpus, capsys):
    simulate_gpus(NO_KERNEL_MESSAGE)
    assert select_device().type == "cpu"
    assert "Install a torch build" in capsys.readouterr().err


@pytest.mark.parametrize("requested", ["", "cuda"])
@pytest.mark.parametrize("message", [BUSY_MESSAGE, "CUDA error: out of memory"])
def test_select_device_skips_busy_gpu(requested, message, simulate_gpus, monkeypatch, capsys):
    simulate_gpus(message, None, None)
    monkeypatch.setenv("KINPIPE_DEVICE", requested)
    assert select_device() == torch.device("cuda:1")
    assert f"cuda:0 is in use by another process ({message}). Using cuda:1." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("requested", "messages", "expected"),
    [
        ("cuda", [NO_KERNEL_MESSAGE], "cannot run on cuda:0"),
        ("cuda:0", [BUSY_MESSAGE, None], "cuda:0 is in use"),
        ("cuda:2", [None, None], "has only cpu, cuda:0, cuda:1"),
        ("cuda", [], "has only cpu"),
        ("mps", [], "must be cpu, cuda or cuda:N; got 'mps'"),
    ],
)
def test_select_device_rejects_unusable_request(requested, messages, expected, simulate_gpus, monkeypatch):
    simulate_gpus(*messages)
    monkeypatch.setenv("KINPIPE_DEVICE", requested)
    with pytest.raises(KinpipeError, match=expected):
        select_device()


def test_select_device_disables_tf32_for_convolutions_and_products(simulate_gpus):
    simulate_gpus(None)
    set_tf32(True)
    select_device()
    assert not torch.backends.cudnn.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32
