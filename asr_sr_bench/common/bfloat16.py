"""Products in bfloat16, for searches. No verdict uses them."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16. Without them it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def bfloat16_where_fast(device: torch.device) -> AbstractContextManager[object]:
    """Autocast to bfloat16 on a device that has it, and no change on any other.

    >>> with bfloat16_where_fast(torch.device("cpu")):
    ...     (torch.ones(1, 2) @ torch.ones(2, 1)).item()
    2.0
    """
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext()
