"""Several ranks for a Python call. Lightning would start them by running the caller's script again, or refuse."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import cloudpickle

from asr_sr_bench.errors import NoGain, UserError
from asr_sr_bench.session.devices import place
from asr_sr_bench.session.session import is_rank_zero, trainer_options

T = TypeVar("T")


def launched_by_others() -> bool:
    """Whether torchrun or a scheduler has started this process as one of several."""
    return any(int(os.environ.get(name, 1)) > 1 for name in ("WORLD_SIZE", "SLURM_NTASKS"))


def needs_launching(trainer: Mapping[str, Any]) -> bool:
    return len(place(trainer_options(trainer)).devices) > 1 and not launched_by_others()


def in_own_process(work: Callable[[], T]) -> T:
    """Run `work` in a process that Lightning can start copies of. Returns or raises what its first rank does."""
    with TemporaryDirectory(prefix="asr-sr-bench-") as folder:
        request, reply = Path(folder, "request"), Path(folder, "reply")
        try:
            request.write_bytes(cloudpickle.dumps(work))
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(f"Each of several devices needs a copy of your objects, but: {error}. Use one.") from error
        path = os.pathsep.join(entry or str(Path.cwd()) for entry in sys.path)
        command = [sys.executable, "-m", __name__, folder]
        with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, start_new_session=True) as process:
            try:
                process.wait()
            finally:
                process.send_signal(signal.SIGTERM)  # if the wait was interrupted, the ranks stop within seconds
                process.wait()
        if not reply.exists():
            raise RuntimeError(f"The ranks ended with status {process.returncode}. Finished work is kept.")
        outcome = pickle.loads(reply.read_bytes())
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


def _serve(folder: Path) -> None:
    try:
        outcome = pickle.loads((folder / "request").read_bytes())()
    except NoGain as verdict:
        outcome = verdict
    except UserError as error:
        outcome = UserError(str(error))
    if is_rank_zero():
        (folder / "reply").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
