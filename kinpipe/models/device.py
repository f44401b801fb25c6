"""The native 16-bit type and the memory capacity of a device."""

import torch


def get_half_dtype(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit float type that `device` multiplies natively, or None. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else None


def get_gpu_bytes(device: torch.device) -> int:
    """Return the total memory of the GPU `device`.

    The total keeps batching, and therefore rounding, independent of the GPU's other load.
    """
    return torch.cuda.get_device_properties(device).total_memory
