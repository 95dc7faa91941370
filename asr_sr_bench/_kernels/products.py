"""Faster ways to matrix products on a CPU. None changes the precision of its inputs.

Large products go through oneDNN, since PyTorch's choice, MKL, leaves AVX-512 unused on AMD's processors. A product
with a few rows waits for memory, so it reads a 16-bit copy of any weights that 16 bits hold exactly, as Whisper's.
The plain formulas are PyTorch's `linear` and `scaled_dot_product_attention`.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.ao.nn.quantized import dynamic
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_WORTHWHILE = 3_000_000  # multiplications; a smaller product takes less time than the call
_QUERIES_A_BLOCK = 500
_FBGEMM = torch.backends.quantized.engine in ("x86", "fbgemm")
_FEW_ROWS = 64
_halves = WeakTensorKeyDictionary()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same as `torch.nn.functional.linear`."""
    if _suits(inputs, inputs.numel() * len(weight)) and weight.dtype == torch.float32:
        return (_Linear.apply if torch.is_grad_enabled() else _product)(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Scaled dot-product attention with no mask, on (batch, heads, positions, width)."""
    if _suits(queries, queries.shape[2] * math.prod(keys.shape[2:])):
        heads = zip(queries.flatten(0, 1), keys.flatten(0, 1), values.flatten(0, 1), strict=True)
        return torch.stack([_Attention.apply(*head) for head in heads]).unflatten(0, queries.shape[:2])
    if queries.is_cpu and queries.dtype == torch.bfloat16:  # PyTorch's fused kernel takes three times as long
        return (queries * queries.shape[3] ** -0.5 @ keys.mT).softmax(dim=3) @ values
    return functional.scaled_dot_product_attention(queries, keys, values)


def mixture(queries: Tensor, frames: Tensor) -> Tensor:
    """Unscaled attention whose keys and values are both `frames`, on (batch, positions, width)."""
    if not _suits(queries, queries.shape[1] * math.prod(frames.shape[1:])):
        return (queries @ frames.mT).softmax(dim=2) @ frames
    rows = zip(queries, frames, strict=True)
    if torch.is_grad_enabled():
        return torch.stack([_Mixture.apply(*row) for row in rows])
    return torch.stack([_product(_product(own, heard).softmax(1), heard.T) for own, heard in rows])


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        few = _FBGEMM and inputs.numel() <= _FEW_ROWS * self.in_features and _plain(inputs)
        half = _packed(self.weight) if few and not torch.is_grad_enabled() else None
        if half is not None:
            return half(inputs) if self.bias is None else half(inputs).add_(self.bias)
        return linear(inputs, self.weight, self.bias)


def use_fast_products(network: nn.Module) -> None:
    """Put a `Linear` in place of every plain linear layer. It takes over the layer's name and its very parameters."""
    for name, layer in list(network.named_modules(remove_duplicate=False)):
        if type(layer) is nn.Linear:
            fast = Linear(layer.in_features, layer.out_features, device="meta")
            fast.weight, fast.bias = layer.weight, layer.bias
            network.set_submodule(name, fast)


def _plain(inputs: Tensor) -> bool:
    return inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _suits(inputs: Tensor, multiplications: int) -> bool:
    return _ONEDNN and _plain(inputs) and multiplications >= _WORTHWHILE


def _packed(weight: Tensor) -> nn.Module | None:
    """A layer with the weights in 16 bits, or None if that would round any. It is made again once they have changed."""
    state = weight._version, weight.data_ptr()
    packed_at, half = _halves.get(weight, (None, None))
    if packed_at != state:
        half = None
        if torch.equal(weight.half().float(), weight) and weight.isfinite().all():
            half = dynamic.Linear(1, 1, dtype=torch.float16)
            half.set_weight_bias(weight.detach(), None)
        _halves[weight] = state, half
    return half


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, by the PRIVATE OPERATOR that torch.compile emits for it.

    The public ways to oneDNN, `to_mkldnn` and a 1 × 1 convolution, take half as long again for Whisper's gradient.
    """
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs if weight.requires_grad else None, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        wanted, rows = ctx.needs_input_grad, gradient.reshape(-1, gradient.shape[-1])
        return (
            _product(gradient, weight.T) if wanted[0] else None,
            rows.T @ inputs.reshape(len(rows), -1) if wanted[1] else None,
            rows.sum(0) if wanted[2] else None,
        )


class _Attention(torch.autograd.Function):
    """One head, a block of queries at a time. The weights are made again for the backward pass, not kept."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, values)
        keys, values = (keys * keys.shape[1] ** -0.5).contiguous(), values.T.contiguous()
        blocks = queries.split(_QUERIES_A_BLOCK)
        return torch.cat([_product(_product(block, keys).softmax(1), values) for block in blocks])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        queries, keys, values = ctx.saved_tensors
        scale = keys.shape[1] ** -0.5
        keys, values = (keys * scale).contiguous(), values.contiguous()
        to_queries, to_keys, to_values = [], keys.new_zeros(keys.T.shape), values.new_zeros(values.T.shape)
        for block, above in zip(queries.split(_QUERIES_A_BLOCK), gradient.split(_QUERIES_A_BLOCK), strict=True):
            weights = _product(block, keys).softmax(1)
            to_scores = _product(above, values).mul_(weights)
            to_scores.addcmul_(weights, to_scores.sum(dim=1, keepdim=True), value=-1)
            to_queries.append(_product(to_scores, keys.T))
            to_keys += _product(block.T, to_scores.T)
            to_values += _product(above.T, weights.T)
        return torch.cat(to_queries), scale * to_keys.T, to_values.T


class _Mixture(torch.autograd.Function):
    """One row. The frames get their gradient as keys and as values from a single product."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, frames: Tensor) -> Tensor:
        weights = _product(queries, frames).softmax(1)
        ctx.save_for_backward(queries, frames, weights)
        return _product(weights, frames.T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        queries, frames, weights = ctx.saved_tensors
        to_scores = _product(gradient, frames).mul_(weights)
        to_scores.addcmul_(weights, to_scores.sum(dim=1, keepdim=True), value=-1)
        to_frames = _product(torch.cat([weights, to_scores]).T, torch.cat([gradient, queries]).T)
        return _product(to_scores, frames.T), to_frames
