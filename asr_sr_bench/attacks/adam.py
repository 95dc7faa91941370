"""Adam (Kingma and Ba, 2015, arXiv:1412.6980) on rows that can leave, which torch.optim's state does not allow."""

import torch
from torch import Tensor

from asr_sr_bench.attacks.running import Running
from asr_sr_bench.batch import Batch


class Adam(Running):
    """A search that optimises `variable`, shaped like the audio, with PyTorch's default constants."""

    def __init__(self, audio: Batch, variable: Tensor) -> None:
        super().__init__(audio)
        self.variable, self.mean, self.power = variable, torch.zeros_like(variable), torch.zeros_like(variable)

    def descend(self, gradient: Tensor, step: int, rate: float) -> None:
        """Update `variable` in place; `step` counts from 0."""
        self.mean.lerp_(gradient, 0.1)
        self.power.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        scale = (self.power / (1 - 0.999 ** (step + 1))).sqrt_().add_(1e-8)
        self.variable.addcdiv_(self.mean, scale, value=-rate / (1 - 0.9 ** (step + 1)))
