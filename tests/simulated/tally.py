"""Counting what sets a GPU's pace on small inputs: kernels that are launched, and waits of the host for the device."""

import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

_HERE = Path(__file__).parent
_NOT_THE_CAUSE = (str(_HERE), sys.prefix, sys.base_prefix)
_open_tallies = []


@dataclass(frozen=True)
class Tally:
    """Launches by operator, and waits by the line that caused each. Views and allocations are no launches."""

    launches: Counter = field(default_factory=Counter)
    waits: Counter = field(default_factory=Counter)


@contextmanager
def counting():
    """Count what the device does inside.

    with counting() as tally:
        torch.ones(3, device=DEVICE).sum().item()
    assert (tally.launches.total(), tally.waits.total()) == (2, 1)
    """
    _open_tallies.append(Tally())
    try:
        yield _open_tallies[-1]
    finally:
        _open_tallies.pop()


def count_launch(operator):
    for tally in _open_tallies:
        tally.launches[operator] += 1


def count_wait(reason):
    for tally in _open_tallies:
        tally.waits[f"{calling_line()}: {reason}"] += 1


def calling_line():
    """The innermost line that belongs neither to the device nor to a library."""
    frame = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith(_NOT_THE_CAUSE) and "site-packages" not in file:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return "a backward pass"
