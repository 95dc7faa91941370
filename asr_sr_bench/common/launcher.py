"""How to spell a command so that the user can paste it."""

import os
import sys
from pathlib import Path
from typing import Literal


def program(name: Literal["bench", "train"]) -> str:
    """One of the two commands, in the form in which this process was started.

    Example:
        program("train")  # "scripts/run train.py", "python train.py" or "asr-sr-train"
    """
    if Path(sys.argv[0]).name not in ("bench.py", "train.py"):
        return f"asr-sr-{name}"
    return f"{os.environ.get('ASR_SR_BENCH_LAUNCHER', 'python')} {name}.py"
