"""Running a function where the simulated device exists, so that no other test meets it."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

from torch.overrides import TorchFunctionMode

from tests.simulated import backend
from tests.simulated.tally import calling_line


class DeviceFault(AssertionError):
    """A call of PyTorch failed because of the device, whether or not its caller caught the error."""


def simulate(function, *args, **kwargs):
    """Return `function(*args, **kwargs)` from the process that has the device. All calls share that process.

    The function is one at the top of a module. Its arguments and its result are pickled, so their tensors are the
    host's. Raises `DeviceFault` for any error of the device, even one that the function swallowed.
    """
    try:
        return _process().submit(watched, function, *args, **kwargs).result()
    except BrokenProcessPool:
        _process.cache_clear()  # so that a crash fails one test only
        raise


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=backend.install)


def watched(function, *args, **kwargs):
    """`simulate`, for a caller that already has the device."""
    witness = _Witness()
    try:
        with witness:
            return function(*args, **kwargs)
    finally:
        if witness.faults:
            raise DeviceFault("\n".join(dict.fromkeys(witness.faults)))


class _Witness(TorchFunctionMode):
    """Sees each error on its way out of PyTorch, ahead of any `except`, and keeps those that speak of a device."""

    def __init__(self):
        super().__init__()
        self.faults = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        try:
            return function(*args, **kwargs or {})
        except Exception as error:
            if re.search(r"\bsim\b|device|PrivateUse1", str(error), re.IGNORECASE):
                self.faults.append(f"{calling_line()}: {str(error).splitlines()[0]}")
            raise
