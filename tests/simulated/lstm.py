"""An LSTM as cuDNN runs it: in one launch, and with a backward pass only in training mode."""

import torch

from tests.simulated import DEVICE, rules
from tests.simulated.kernels import map_tensors
from tests.simulated.memory import as_device, as_host
from tests.simulated.tally import count_launch


def register(library):
    library.impl(torch.ops.aten.lstm.input, _lstm, "AutogradPrivateUse1")
    library.impl(torch.ops.aten.lstm.input, _lstm, "PrivateUse1")


class _ChangeSides(torch.autograd.Function):
    """A copy on the other device that passes gradients, and is not counted."""

    @staticmethod
    def forward(ctx, tensor):
        return as_device(tensor.clone()) if tensor.is_cpu else as_host(tensor).clone()

    @staticmethod
    def backward(ctx, gradient):
        return _ChangeSides.apply(gradient)


def _lstm(frames, state, weights, has_biases, layers, dropout, training, *layout):
    rules.check(torch.ops.aten.lstm.input, {"input": frames, "hx": state, "params": weights})
    count_launch("lstm")
    on_host = map_tensors(_ChangeSides.apply, (frames, state, weights))
    outputs = torch.lstm(*on_host, has_biases, layers, dropout, training, *layout)
    if torch.backends.cudnn.enabled and not training:
        for output in outputs:
            if output.requires_grad:
                output.register_hook(_refuse_backward)
    return map_tensors(_ChangeSides.apply, outputs)


def _refuse_backward(gradient):
    raise RuntimeError(f"On {DEVICE}, as with cuDNN, an LSTM has a backward pass only in training mode")
