"""Running a script in a process of its own, without waiting for PyTorch's imports each time.

A server has done the imports, and forks a process for each script. That process leads its own group, and ends as any
Python does, which a child of `multiprocessing` would not. Lightning starts a script's other ranks afresh.
"""

import atexit
import gc
import importlib
import os
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_IMPORTED = ("studies.dispatch", "studies.plans.asdf", "studies.plans.generation", "training.training")
_MOST_SECONDS = 300


@dataclass
class Process:
    """A script's process. All but `pid` is filled in once it has ended, and its children have closed their output."""

    pid: int
    returncode: int | None = None
    stdout: str = ""
    stderr: str = ""

    def is_alive(self):
        return not _server().poll()

    def kill(self):
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)


def launch(script, arguments, **variables):
    """Run `python SCRIPT ARGUMENTS` in the checkout, with these variables added to the environment."""
    with started(script, arguments, **variables) as process:
        return process


@contextmanager
def started(script, arguments, **variables):
    """`launch`, for a test that acts while the script runs. Leaving the block waits for its end."""
    server = _server()
    with ThreadPoolExecutor() as readers:
        server.send(([str(_ROOT / script), *arguments], os.environ | variables))
        outputs = [readers.submit(_read_all, _pipe_from(server)) for _ in ("stdout", "stderr")]
        process = Process(server.recv())
        try:
            yield process
            assert server.poll(_MOST_SECONDS), f"{script} has not ended"
            process.stdout, process.stderr = (output.result(_MOST_SECONDS) for output in outputs)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            process.returncode = server.recv()


def _pipe_from(server):
    reading, writing = os.pipe()
    send_handle(server, writing, None)
    os.close(writing)
    return reading


def _read_all(descriptor):
    with os.fdopen(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


@cache
def _server():
    ours, theirs = Pipe()
    with theirs:
        code = f"import {__name__}; {__name__}.serve({theirs.fileno()})"
        pipe = subprocess.PIPE  # the scripts inherit `sys.stdout`, which must not take itself for a file
        server = subprocess.Popen([sys.executable, "-c", code], cwd=_ROOT, pass_fds=[theirs.fileno()], stdout=pipe)
    atexit.register(server.wait)
    atexit.register(ours.close)  # which comes first, and ends the server
    return ours


def serve(descriptor):
    """The life of the server: it forks a process for each request, until the other end is closed."""
    for name in _IMPORTED:
        importlib.import_module(f"asr_sr_bench.{name}")
    gc.freeze()
    tests = Connection(descriptor)
    while True:
        try:
            command, environment = tests.recv()
        except EOFError:
            return
        outputs = recv_handle(tests), recv_handle(tests)
        if not (pid := os.fork()):
            tests.close()
            return _become(command, environment, outputs)
        for output in outputs:
            os.close(output)
        tests.send(pid)
        tests.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(command, environment, outputs):
    os.setpgid(0, 0)
    for output, stream in zip(outputs, (sys.stdout, sys.stderr), strict=True):
        os.dup2(output, stream.fileno())
        os.close(output)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
