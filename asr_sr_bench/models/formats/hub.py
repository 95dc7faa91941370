"""Pretrained models from Hugging Face or a folder: quietly, with short errors, and without running their code."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from asr_sr_bench._kernels.products import use_fast_products
from asr_sr_bench.errors import UserError, require

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@contextmanager
def fetching(source: str) -> Iterator[None]:
    """Around any call that downloads or reads `source`, such as `hf_hub_download`: a failure becomes a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the hub, its HTTP client and each file format have unrelated error classes
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise UserError(
            f'cannot load "{source}": {reason}\nCheck the name and the connection to huggingface.co, or give a folder '
            "that holds the model's files."
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' logging and progress bars."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def pretrained(kind: Any, source: str, **options: Any) -> Any:
    """`kind.from_pretrained(source)` for any class of transformers."""
    with _quietly(), fetching(source):
        place = str(Path(source).expanduser()) if source.startswith("~") else source
        return kind.from_pretrained(place, trust_remote_code=False, **options)


def pretrained_model(kind: Any, source: str, **options: Any) -> Any:
    """`pretrained` for a network: in fp32, and without the kernels that transformers would download for a GPU.

    A checkpoint's own choice of attention is dropped too, since it can name such a kernel.
    """
    return pretrained(kind, source, dtype=torch.float32, use_kernels=False, attn_implementation=None, **options)


def save_pretrained(folder: Path, *parts: Any) -> None:
    with _quietly():
        for part in parts:
            part.save_pretrained(folder)


def pretrained_network(kind: Any, source: str) -> Any:
    """A network in fp32 and evaluation mode. One that would run partly on random weights is refused."""
    network, found = pretrained_model(kind, source, output_loading_info=True)
    # Checkpoints often leave out the vector that masks frames in training. It is never used here.
    unused = {name for name in found["missing_keys"] if name.endswith("masked_spec_embed")}
    missing = sorted(set(found["missing_keys"]) - unused)
    require(
        not missing,
        f'"{source}" has no weights for {", ".join(missing[:3])}, so it is not a trained {type(network).__name__}. '
        "Give a checkpoint that was trained for this use.",
    )
    for name in unused:
        nn.init.zeros_(network.get_parameter(name))
    use_fast_products(network)
    return network.eval()


def network_fingerprint(network: Any, *settings: object) -> str:
    """Identifies a network's weights and architecture, with JSON-like `settings`, wherever its files lie."""
    config = {k: v for k, v in network.config.to_diff_dict().items() if k[0] != "_" and k != "transformers_version"}
    # SHA-256, because processors have instructions for it.
    state = hashlib.sha256(json.dumps([config, settings], sort_keys=True, default=str).encode())
    for name, tensor in (*network.named_parameters(), *network.named_buffers()):
        state.update(name.encode())
        state.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    return state.hexdigest()[:16]
