"""Recognition of out-of-memory errors."""

import errno

import pytest
import torch

from kinpipe.runtime.memory import is_out_of_memory
from tests.helpers.gpu_errors import OUT_OF_MEMORY_ERRORS


@pytest.mark.parametrize("error", [*OUT_OF_MEMORY_ERRORS, MemoryError(), OSError(errno.ENOMEM, "")], ids=repr)
def test_allocation_failure_is_out_of_memory(error):
    assert is_out_of_memory(error)


@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: an illegal memory access was encountered"),
        FileNotFoundError(errno.ENOENT, "No such file", "out of memory.mp4"),
    ],
    ids=repr,
)
def test_other_failure_is_not_out_of_memory(error):
    assert not is_out_of_memory(error)
