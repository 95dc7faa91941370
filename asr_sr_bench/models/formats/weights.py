"""Other programs' PyTorch state dicts, read without running anything in them."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from asr_sr_bench.errors import UserError, require


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive or pickle can raise almost anything
        raise UserError(
            f"{path} cannot be read as PyTorch weights ({type(error).__name__}): it is missing, truncated, of another "
            "kind, in a format older than PyTorch 1.6, or holds code, which is never run. Give a file made by "
            "torch.save(model.state_dict(), ...)."
        ) from error
    require(
        isinstance(state, dict) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()),
        f"{path} is not a bare state dict. Give a file made by torch.save(model.state_dict(), ...).",
    )
    return state


def load_weights(module: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    """Every weight must be there, with its shape, and no other."""
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(f"{path} does not fit the network. {' '.join(str(error).split())[:300]}") from error
