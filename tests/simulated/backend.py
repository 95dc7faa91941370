"""Telling PyTorch and Lightning of the device. That cannot be undone, so only a process of its own does it."""

import torch
from pytorch_lightning.accelerators import AcceleratorRegistry, CPUAccelerator
from torch.utils import backend_registration

from tests.simulated import DEVICE, autocast, kernels, lstm, rules
from tests.simulated.memory import as_device

_libraries = []  # their kernels last only as long as they do
_plain_clone = torch.UntypedStorage.clone


class _DeviceModule(backend_registration._DummyBackendModule):
    """`torch.sim`, the counterpart of `torch.cuda`. The device draws from the CPU's random stream."""

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def get_parallel_devices(devices):
        return [torch.device(DEVICE)] * devices


def install():
    """After this, `tensor.to(DEVICE)` and `trainer.accelerator=sim` work."""
    backend_registration._setup_privateuseone_for_python_backend("sim", _DeviceModule())
    library, fallbacks = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([library, fallbacks])
    kernels.register(library)
    lstm.register(library)
    autocast.register(library, fallbacks)
    torch.Generator = rules.Generator
    torch.UntypedStorage.clone = _clone
    AcceleratorRegistry.register("sim", _Accelerator)


def _clone(storage):
    """For `deepcopy`, which would otherwise ask the device for an allocator, and crash."""
    if storage.device.type == "cpu":
        return _plain_clone(storage)
    return as_device(torch.empty(0, dtype=torch.uint8).set_(storage.cpu())).untyped_storage()
