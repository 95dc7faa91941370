"""Mixed precision by CUDA's lists, which are not the CPU's: an FFT, for one, is not cast to float32."""

from functools import partial

import torch

from tests.simulated.kernels import map_tensors, operators_with
from tests.simulated.rules import name_of

_TO_16_BITS = {
    *("mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "matmul", "linear", "einsum", "linalg_vecdot", "prelu"),
    *("convolution", "conv1d", "conv2d", "conv_transpose1d", "scaled_dot_product_attention"),
}
_LEFT_AS_THEY_ARE = {"addcdiv", "addcmul", "atan2", "dot", "index_put", "scatter_add", "tensordot"}  # CUDA promotes


def register(library, fallbacks):
    """Of the operators that CUDA casts, those in neither list above go to float32."""
    fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for operator in operators_with("AutocastCUDA"):
        if name_of(operator) not in _LEFT_AS_THEY_ARE:
            library.impl(operator, partial(_cast_and_run, operator), "AutocastPrivateUse1")


def _cast_and_run(operator, *args, **kwargs):
    dtype = torch.get_autocast_dtype("sim") if name_of(operator) in _TO_16_BITS else torch.float32

    def cast(tensor):
        is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64 and not tensor.is_cpu
        return tensor.to(dtype) if is_eligible else tensor

    with torch.autocast("sim", enabled=False):
        return operator(*map_tensors(cast, args), **map_tensors(cast, kwargs))
