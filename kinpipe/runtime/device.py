"""Selects the torch device for training and inference from KINPIPE_DEVICE."""

import logging
import os
import re
from functools import cache

import torch

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.memory import is_out_of_memory

logger = logging.getLogger(__name__)


@cache
def _probe_gpu(device_name: str) -> str | None:
    """Run one kernel on `device_name`, and return why it failed, or None if it ran."""
    try:
        torch.ones(1, device=device_name).add(1).item()
    except RuntimeError as error:
        message = str(error).partition("\n")[0]
        if is_out_of_memory(error) or "busy" in message:
            return f"{device_name} is in use by another process ({message})."
        advice = " Install a torch build that supports this GPU." if "no kernel image" in message else ""
        return f"torch {torch.__version__} cannot run on {device_name} ({message}).{advice}"
    return None


def _list_candidate_gpus(requested: str) -> list[str]:
    """Return the CUDA devices that `requested`, the value of KINPIPE_DEVICE, allows."""
    if not re.fullmatch(r"(cpu|cuda(:\d+)?)?", requested):
        raise KinpipeError(f"KINPIPE_DEVICE must be cpu, cuda or cuda:N; got {requested!r}, which is not supported.")
    if requested == "cpu" or (not requested and not torch.cuda.is_available()):
        return []
    visible = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    candidates = [name for name in visible if requested in ("", "cuda", name)]
    if not candidates:
        raise KinpipeError(
            f"KINPIPE_DEVICE is {requested!r}, but torch {torch.__version__} has only {', '.join(['cpu', *visible])}."
        )
    return candidates


def set_tf32(enabled: bool) -> None:
    """Set TensorFloat-32 for both convolutions and matrix products. torch's default enables only the former."""
    torch.backends.cudnn.allow_tf32 = enabled
    torch.backends.cuda.matmul.allow_tf32 = enabled


def select_device() -> torch.device:
    """Return the first working GPU that KINPIPE_DEVICE allows, set up for deterministic IEEE float32.

    If the variable is unset and no GPU works, return the CPU. `KINPIPE_DEVICE=cpu` makes no CUDA call.
    """
    requested = os.environ.get("KINPIPE_DEVICE", "")
    failures = []
    selected = "cpu"
    for device_name in _list_candidate_gpus(requested):
        if failure := _probe_gpu(device_name):
            failures.append(failure)
            continue
        selected = device_name
        torch.cuda.set_device(selected)
        torch.backends.cudnn.deterministic = True
        set_tf32(False)
        break
    if failures:
        if requested and selected == "cpu":
            raise KinpipeError(f"KINPIPE_DEVICE is {requested!r}, but {' '.join(failures)}")
        logger.warning("%s Using %s.", " ".join(failures), selected)
    return torch.device(selected)
