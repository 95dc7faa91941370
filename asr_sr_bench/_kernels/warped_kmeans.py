"""Warped k-means (Leiva and Vidal, 2013), compiled by numba."""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
_MOST_SWEEPS = 1000
"""Every move lowers the squared error, so only rounding could keep the sweeps going."""


@_compiled
def _random_bounds(draws: np.ndarray, runs: int) -> np.ndarray:
    """(runs + 1,), where each run starts, and the end. `draws` has one number a frame."""
    taken = np.zeros(len(draws) + 1, np.bool_)
    taken[0] = taken[-1] = True
    for gap in np.argsort(draws[1:])[: runs - 1]:
        taken[gap + 1] = True
    return np.nonzero(taken)[0]


@_compiled
def _even_bounds(frames: np.ndarray, runs: int) -> np.ndarray:
    """Bounds that cut the path through the frames into equal lengths, moved where a run would be empty."""
    count, features = frames.shape
    path = np.zeros(count)
    for n in range(1, count):
        step = 0.0
        for d in range(features):
            step += (frames[n, d] - frames[n - 1, d]) ** 2
        path[n] = path[n - 1] + np.sqrt(step)
    bounds = np.zeros(runs + 1, np.int64)
    for run in range(1, runs):
        cut = np.searchsorted(path, path[-1] * run / runs, side="right")
        bounds[run] = min(max(cut, bounds[run - 1] + 1), count - (runs - run))
    bounds[runs] = count
    return bounds


@_compiled
def _offer(frame: np.ndarray, sums: np.ndarray, bounds: np.ndarray, run: int, other: int) -> bool:
    """Move `frame`, at the edge of `run`, to its neighbour `other` if that lowers the squared error."""
    size, other_size = bounds[run + 1] - bounds[run], bounds[other + 1] - bounds[other]
    if size == 1:
        return False
    here = there = 0.0
    for d in range(len(frame)):
        here += (size * np.float64(frame[d]) - sums[run, d]) ** 2
        there += (other_size * np.float64(frame[d]) - sums[other, d]) ** 2
    if not there / (other_size * (other_size + 1)) < here / (size * (size - 1)):
        return False
    for d in range(len(frame)):
        sums[run, d] -= frame[d]
        sums[other, d] += frame[d]
    bounds[max(run, other)] += run - other
    return True


@_compiled
def _settle(frames: np.ndarray, bounds: np.ndarray) -> None:
    """Sweep the runs in order, moving `bounds`, until nothing moves."""
    runs = len(bounds) - 1
    sums = np.zeros((runs, frames.shape[1]))
    for run in range(runs):
        for n in range(bounds[run], bounds[run + 1]):
            for d in range(frames.shape[1]):
                sums[run, d] += frames[n, d]
    for _ in range(_MOST_SWEEPS):
        moved = False
        for run in range(runs):
            half = (bounds[run + 1] - bounds[run]) // 2
            for _ in range(half if run > 0 else 0):
                if not _offer(frames[bounds[run]], sums, bounds, run, run - 1):
                    break
                moved = True
            for _ in range(half if run < runs - 1 else 0):
                if not _offer(frames[bounds[run + 1] - 1], sums, bounds, run, run + 1):
                    break
                moved = True
        if not moved:
            break


@_compiled
def assign(frames: np.ndarray, lengths: np.ndarray, runs: np.ndarray, draws: np.ndarray, random: bool) -> np.ndarray:
    """Each frame's run, (batch, frames), numbered in time order; 0 on the padding.

    Args:
        frames: (batch, frames, features), float32.
        lengths, runs: (batch,).
        draws: (batch, frames), uniform in [0, 1); read only for a `random` start.
    """
    labels = np.zeros(frames.shape[:2], np.int64)
    for row in range(len(frames)):
        if lengths[row]:
            own = frames[row, : lengths[row]]
            bounds = _random_bounds(draws[row, : len(own)], runs[row]) if random else _even_bounds(own, runs[row])
            _settle(own, bounds)
            for run in range(runs[row]):
                labels[row, bounds[run] : bounds[run + 1]] = run
    return labels
