"""PESQ and STOI, with the clean audio as the reference. Each is None where it is undefined.

This module does not import torch, so that worker processes start quickly.
"""

import math
import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from statistics import fmean
from typing import cast

import numpy as np
from loky import get_reusable_executor

_SAMPLE_RATE = 16_000
# PESQ's C code writes past its tables at 50 bursts of speech, which take over 18 s, and at 1000 bad intervals, which
# take over 90 s. It then crashes, or goes on with wrong delays.
_ALWAYS_FITS = 18 * _SAMPLE_RATE
_LONGEST = 90 * _SAMPLE_RATE
_MOST_BURSTS = 35  # our count is an estimate of PESQ's
_FRAME = 64
_PAUSE = 50  # frames
_NICENESS = 5  # a third of the share: more would starve the workers on a busy machine


def pesq(clean: np.ndarray, perturbed: np.ndarray) -> float | None:
    """Wide-band PESQ, about 1.02 to 4.64. Undefined under 0.25 s, or when either side is silent or not finite.

    A clip with more speech than PESQ can hold is cut at pauses, and gets the mean of its pieces, weighted by length.
    """
    import pesq as library

    if not (_audible(clean) and _audible(perturbed)):
        return None
    pieces = [(one, other) for one, other in _pieces(clean, perturbed) if _audible(one)]
    if not all(other.any() for _, other in pieces):
        return None
    try:
        scores = [library.pesq(_SAMPLE_RATE, one, other, "wb") for one, other in pieces]
    except (library.PesqError, ValueError):
        return None
    score = fmean(scores, [len(one) for one, _ in pieces]) if pieces else math.nan
    return score if math.isfinite(score) else None


def _audible(audio: np.ndarray) -> bool:
    return bool(np.isfinite(audio).all() and (audio != audio[:1]).any())


def _pieces(clean: np.ndarray, perturbed: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Halves, and halves of those, until PESQ can hold each. A cut falls at the quietest moment of the middle third."""
    from scipy import ndimage, signal

    longer = max(len(clean), len(perturbed))
    if longer <= _ALWAYS_FITS or len(clean) < _SAMPLE_RATE:
        return [(clean, perturbed)]
    speech = signal.sosfilt(signal.butter(4, (300, 3400), "bandpass", fs=_SAMPLE_RATE, output="sos"), clean)
    power = np.square(speech[: len(clean) // _FRAME * _FRAME]).reshape(-1, _FRAME).mean(axis=1)
    # PESQ finds speech by a threshold of its own on this band's power, so every threshold is tried.
    held = ndimage.grey_opening(ndimage.grey_closing(ndimage.grey_opening(power, 5), _PAUSE), _PAUSE - 5)
    bursts = max(ndimage.label(held > level)[1] for level in np.quantile(held, np.linspace(0, 1, 100)))
    if longer <= _LONGEST and bursts <= _MOST_BURSTS:
        return [(clean, perturbed)]
    third = len(power) // 3
    cut = (third + ndimage.uniform_filter1d(power, _PAUSE)[third : 2 * third].argmin()) * _FRAME
    other_cut = cut * len(perturbed) // len(clean)
    return _pieces(clean[:cut], perturbed[:other_cut]) + _pieces(clean[cut:], perturbed[other_cut:])


def stoi(clean: np.ndarray, perturbed: np.ndarray) -> float | None:
    """Classic STOI. Undefined for under about 0.4 s of speech, unequal lengths, or audio that is not finite."""
    import pystoi

    if not (_audible(clean) and len(clean) == len(perturbed) and np.isfinite(perturbed).all()):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # with too little speech, it warns and gives a placeholder
        try:
            return float(pystoi.stoi(clean, perturbed, _SAMPLE_RATE))
        except (RuntimeWarning, ValueError, IndexError):
            return None


class Listening:
    """Both measures of one clip, under way in a worker process.

    PESQ holds the GIL, and a crash of its C code in a worker costs only one value.
    """

    def __init__(self, clean: np.ndarray, perturbed: np.ndarray) -> None:
        self._pair = clean, perturbed
        self._future = self._submit()

    def _submit(self) -> "Future[dict[str, float | None]]":
        workers, alone = min(8, os.cpu_count() or 1), {"OMP_NUM_THREADS": "1"}
        idle = 300 if multiprocessing.parent_process() is None else 2  # a child process cannot end before its workers
        pool = get_reusable_executor(workers, timeout=idle, initializer=_serve, initargs=(os.getpid(),), env=alone)
        return pool.submit(_both, *self._pair)

    def done(self) -> bool:
        return self._future.done()

    def fill(self, record: Mapping[str, object]) -> None:
        """Wait, and put the measures into a record that has their columns."""
        own = cast(dict[str, object], record)
        own.update({name: value for name, value in self.result().items() if name in record})

    def result(self) -> dict[str, float | None]:
        with suppress(BrokenExecutor):
            return self._future.result()
        self._future = self._submit()  # this clip or another one killed a worker: try this one by itself
        with suppress(BrokenExecutor):
            return self._future.result()
        return {"pesq": None, "stoi": stoi(*self._pair)}


def _both(clean: np.ndarray, perturbed: np.ndarray) -> dict[str, float | None]:
    return {"pesq": pesq(clean, perturbed), "stoi": stoi(clean, perturbed)}


def _serve(parent: int) -> None:
    """Give way to the run's own work, and leave no worker behind when the run is killed."""
    if sys.platform != "win32":
        os.nice(_NICENESS)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
