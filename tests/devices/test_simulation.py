"""The simulated device itself: it refuses what CUDA refuses, lets no caught error pass, and counts right."""

import copy
from contextlib import suppress

import pytest
import torch

from tests.simulated import DEVICE
from tests.simulated.process import DeviceFault, simulate
from tests.simulated.tally import counting

REFUSED = {
    "a host tensor in a sum": lambda x: x + torch.ones(3),
    "a host tensor in a list": lambda x: torch.cat([x, torch.ones(3)]),
    "a host scalar that is written to": lambda x: torch.tensor(1.0).add_(x.sum()),
    "host weights": lambda x: torch.nn.Conv1d(1, 1, 2)(x[None]),
    "host weights of an LSTM": lambda x: torch.nn.LSTM(3, 2)(x[None]),
    "an LSTM's gradient in evaluation mode": lambda x: torch.nn.LSTM(3, 1).to(x.device).eval()(x[None])[0].backward(),
    "a host tensor under the device's index": lambda x: torch.ones(3)[x.long()],
    "a host generator": lambda x: x.normal_(generator=torch.Generator()),
    "NumPy": lambda x: x.numpy(),
    "a product of integers": lambda x: x.long()[None] @ x.long()[:, None],
    "an operator that only the CPU has": lambda x: torch.histogram(x, 2),
}
COUNTED = {
    "a view": (lambda x: x[1:].unsqueeze(0), 0, 0),
    "two operators": (lambda x: (x * 2).sum(), 2, 0),
    "a host scalar": (lambda x: x * torch.tensor(2.0), 1, 0),
    "a number read back": (lambda x: x.sum().item(), 1, 1),
    "a condition": (lambda x: bool(x.any()), 1, 1),
    "a list read back": (lambda x: x.tolist(), 1, 1),
    "a size that depends on data": (lambda x: x.nonzero(), 1, 1),
    "a blocking upload": (lambda x: torch.ones(3).to(DEVICE), 1, 1),
    "an upload that does not block": (lambda x: torch.ones(3).to(DEVICE, non_blocking=True), 1, 0),
}


def swallow(name):
    with suppress(Exception):
        REFUSED[name](torch.ones(3, device=DEVICE))


@pytest.mark.parametrize("name", REFUSED)
def test_what_cuda_refuses_fails_even_if_the_error_is_caught(name):
    REFUSED[name](torch.ones(3))
    with pytest.raises(DeviceFault, match=r"test_simulation\.py:\d+"):
        simulate(swallow, name)


def count(name):
    ones = torch.ones(3, device=DEVICE)
    with counting() as tally:
        COUNTED[name][0](ones)
    return tally.launches.total(), tally.waits.total()


@pytest.mark.parametrize("name", COUNTED)
def test_launches_and_waits_are_counted(name):
    assert simulate(count, name) == COUNTED[name][1:]


def output_and_gradient(device):
    torch.manual_seed(0)
    convolution, lstm = (copy.deepcopy(each.to(device)) for each in (torch.nn.Conv1d(1, 9, 8), torch.nn.LSTM(9, 4)))
    audio = torch.randn(1, 16).to(device).requires_grad_()
    output, _ = lstm(convolution(torch.fft.irfft(torch.fft.rfft(audio).conj())).T)
    return output.detach().cpu(), torch.autograd.grad(output.sum(), audio)[0].cpu()


def test_it_computes_what_the_cpu_does():
    torch.testing.assert_close(simulate(output_and_gradient, DEVICE), output_and_gradient("cpu"))


def types_under_autocast():
    ones = torch.ones(2, 2, device=DEVICE)
    with torch.autocast("sim", torch.bfloat16):
        product = ones @ ones
        return [each.dtype for each in (product, product.relu(), product.softmax(dim=0), product.exp())]


def test_autocast_follows_cudas_lists():
    assert simulate(types_under_autocast) == [torch.bfloat16, torch.bfloat16, torch.float32, torch.float32]
