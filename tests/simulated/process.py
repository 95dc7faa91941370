"""Running a function where the simulated device exists, so that no other test meets it."""

import atexit
import pickle
import re
import subprocess
import sys
import traceback
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from torch.overrides import TorchFunctionMode

from tests.simulated import backend
from tests.simulated.tally import calling_line

_ROOT = Path(__file__).parents[2]


class DeviceFault(AssertionError):
    """A call of PyTorch failed because of the device, whether or not its caller caught the error."""


def simulate(function, *args, **kwargs):
    """Return `function(*args, **kwargs)` from the process that has the device. All calls share that process.

    The function is one at the top of a module. Its arguments and its result are pickled, so their tensors are the
    host's. Raises `DeviceFault` for any error of the device, even one that the function swallowed.
    """
    connection = _connection()
    try:
        connection.send_bytes(pickle.dumps((function, args, kwargs)))  # `send` would put tensors in shared memory
        result, error = pickle.loads(connection.recv_bytes())
    except BaseException:  # after a crash or an interruption, the next call gets a new process
        _connection.cache_clear()
        connection.close()
        raise
    if error:
        raise error
    return result


@cache
def _connection():
    """Starts the process. In a child of `multiprocessing`, PESQ's workers would be started anew for every run."""
    ours, theirs = Pipe()
    with theirs:
        code = f"import {__name__}; {__name__}.serve({theirs.fileno()})"
        process = subprocess.Popen([sys.executable, "-c", code], cwd=_ROOT, pass_fds=[theirs.fileno()])
    atexit.register(process.wait)
    atexit.register(ours.close)  # which comes first, and ends the process
    return ours


def serve(descriptor):
    """The life of the process: it answers calls until the other end is closed."""
    backend.install()
    with Connection(descriptor) as connection, suppress(EOFError):
        while True:
            function, args, kwargs = pickle.loads(connection.recv_bytes())
            try:
                reply = watched(function, *args, **kwargs), None
            except Exception as error:
                error.add_note(traceback.format_exc())  # a traceback cannot be pickled
                reply = None, error
            connection.send_bytes(pickle.dumps(reply))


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
