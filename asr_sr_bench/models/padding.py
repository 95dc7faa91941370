"""Keeping a batch's padding out of layers that would let it leak into an utterance's output."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from asr_sr_bench.batch import Batch


def unpadded(layer: Callable[[Tensor], Tensor], batch: Batch, by_utterance: bool = False) -> list[Tensor]:
    """`layer`'s output for each row. Only rows of one length run together, and `by_utterance` only those of one id."""
    groups = defaultdict(list)
    for row, (length, name) in enumerate(zip(batch.sizes, batch.ids, strict=True)):
        groups[length, name if by_utterance else ""].append(row)
    outputs: dict[int, Tensor] = {}
    for (length, _), rows in groups.items():
        outputs.update(zip(rows, layer(batch.select(rows).values[:, :length]), strict=True))
    return [outputs[row] for row in range(len(batch))]


def batch_norm(norm: nn.Module, frames: Batch) -> Batch:
    """`norm` on each frame. In training its statistics never see the padding, which comes out as zero."""
    values = frames.values
    if norm.training and frames.padded:
        valid = frames.mask[:, :, 0]
        return frames.with_values(torch.zeros_like(values).index_put((valid,), norm(values[valid])))
    return frames.with_values(norm(values.flatten(0, 1)).view(values.shape))
