"""Running wav2vec2 and its relatives on a padded batch, so that each row gets the scores that it would get alone."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from asr_sr_bench.batch import Batch, length_mask, lengths_of

_FAMILIES = ("wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat")


def takes_padding(config: Any) -> bool:
    """Whether masks can keep all padding out. In other networks it reaches the last frames through convolutions."""
    leaks = getattr(config, "add_adapter", False) or getattr(config, "conv_pos_batch_norm", False)
    return config.model_type in _FAMILIES and not leaks


def padded_logits(network: Any, audio: Batch, normalise: bool) -> Batch:
    """(batch, frames, vocabulary). The frames past a row's length are not zero."""
    waveforms, mask = audio.values, audio.mask
    if normalise:
        waveforms = _standardised(waveforms, mask, 1e-7)
    convolutions = list(zip(network.config.conv_kernel, network.config.conv_stride, strict=True))
    with ExitStack() as hooks:
        if network.config.feat_extract_norm == "group":  # transformers takes its statistics over the padding too
            norm = network.base_model.feature_extractor.conv_layers[0].layer_norm
            hooks.enter_context(norm.register_forward_hook(partial(_group_norm, _frames(audio, convolutions[:1]))))
        logits = network(waveforms, attention_mask=mask.long()).logits
    return audio.with_values(logits, _frames(audio, convolutions))


def _frames(audio: Batch, convolutions: Sequence[tuple[int, int]]) -> Tensor:
    sizes = audio.sizes
    for kernel, stride in convolutions:
        sizes = [(size - kernel) // stride + 1 for size in sizes]
    return lengths_of(sizes, audio.values.device)


def _group_norm(lengths: Tensor, norm: nn.GroupNorm, inputs: tuple[Tensor], _: Tensor) -> Tensor:
    """Each channel is a group of its own."""
    (values,) = inputs
    mask = length_mask(lengths, values.shape[2])[:, None]
    return torch.addcmul(norm.bias[:, None], _standardised(values.float(), mask, norm.eps), norm.weight[:, None])


def _standardised(values: Tensor, mask: Tensor, epsilon: float) -> Tensor:
    """With a mean of 0 and a variance of 1 along the last dimension, inside `mask`. Outside it they are 0."""
    count = mask.sum(dim=-1, keepdim=True)
    centred = (values - (values * mask).sum(dim=-1, keepdim=True) / count) * mask
    return centred * (centred.square().sum(dim=-1, keepdim=True) / count + epsilon).rsqrt()
