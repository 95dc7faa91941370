"""The compiled loops of `MelPower`, on many frames at once, each in one lane of the processor's vectors.

A library's FFT takes one frame at a time, and spends most of it on shuffling that frame's samples between lanes. Here
the clip is cut into a stretch for each lane. A vector is one complex point of every lane's frame, with the real parts
in its lower half. A frame's even and odd samples are the real and imaginary parts of a complex FFT of half its length.

They are in one file because Numba's cache does not notice a change in another.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from asr_sr_bench._kernels.vectors import HALF as LANES
from asr_sr_bench._kernels.vectors import WIDTH, filled, halves, load, store, swapped

SIZE = 1024
POINTS = SIZE // 2

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(inline="always")

_EIGHTH, _ROOT_HALF = POINTS // 8, 0.5**0.5
# A gap after each eighth of a block keeps a butterfly's points out of each other's place in the cache.
_NEXT_EIGHTH = (_EIGHTH + 1) * WIDTH
BLOCK = 8 * _NEXT_EIGHTH
# The FFT leaves each bin at its number with the octal digits reversed. The last bin is the first again.
_REVERSED = np.append(np.arange(POINTS).reshape(8, 8, 8).T, 0)
_PLACES = (_REVERSED + _REVERSED // _EIGHTH) * WIDTH
_TWIDDLES = np.exp(-2j * np.pi * np.arange(POINTS) / POINTS).astype(np.complex64)
# A bin of the real FFT is `_OWN` times the complex FFT's, plus one minus that times the conjugate of its mirror.
_OWN = ((1 - 1j * np.exp(-1j * np.pi * np.arange(POINTS // 2 + 1) / POINTS)) / 2).astype(np.complex64)


class Front(NamedTuple):
    """Each bin lies under two neighbouring filters: `lower` has the first one's number, and `weights` both weights."""

    taper: np.ndarray
    lower: np.ndarray
    weights: np.ndarray
    hop: int
    emphasis: float


class Room(NamedTuple):
    """An array of `BLOCK` numbers to work in, and three of `signal_size`."""

    block: np.ndarray
    signal: np.ndarray
    stretches: np.ndarray
    to_stretches: np.ndarray


def signal_size(samples: int, hop: int) -> int:
    return samples + LANES * (2 * hop + SIZE)


@_compiled
def forward(samples: np.ndarray, front: Front, room: Room, bands: np.ndarray) -> None:
    count, steps = _cut(samples, front, room)
    totals = np.empty(bands.shape[1] * LANES, np.float32)
    for step in range(steps):
        _transform(room.stretches, step * front.hop, front.taper, room.block)
        _filter(room.block, front, totals)
        for lane, frame in enumerate(range(step, count, steps)):
            for band in range(bands.shape[1]):
                bands[frame, band] = totals[np.uint64(band * LANES + lane)]


@_compiled
def backward(samples: np.ndarray, front: Front, room: Room, bands: np.ndarray, gradient: np.ndarray) -> None:
    """`gradient` may be longer than `samples`, and is zero there."""
    count, steps = _cut(samples, front, room)
    room.to_stretches[:] = 0
    upstream = np.empty(bands.shape[1] * LANES, np.float32)
    for step in range(steps):
        upstream[:] = 0
        for lane, frame in enumerate(range(step, count, steps)):
            for band in range(bands.shape[1]):
                upstream[np.uint64(band * LANES + lane)] = bands[frame, band]
        _transform(room.stretches, step * front.hop, front.taper, room.block)
        _filter_adjoint(room.block, front, upstream)
        _transform_adjoint(room.block, step * front.hop, front.taper, room.to_stretches)
    _join(room.to_stretches, steps * front.hop, room.signal)
    _emphasise_adjoint(room.signal, POINTS, front.emphasis, gradient[: len(samples)])
    gradient[len(samples) :] = 0


@_compiled
def _cut(samples: np.ndarray, front: Front, room: Room) -> tuple[int, int]:
    """Fill `room.stretches`, as (samples, LANES). Returns the count of frames in all, and in each stretch."""
    count = (len(samples) - 1) // front.hop + 1
    steps = -(-count // LANES)
    signal, stretches, stride = room.signal, room.stretches, steps * front.hop
    signal[len(samples) :] = 0
    _emphasise(samples, POINTS, front.emphasis, signal)
    for start in range(0, stride + SIZE, LANES):
        for lane in range(LANES):
            for n in range(start, start + LANES):
                stretches[np.uint64(n * LANES + lane)] = signal[np.uint64(lane * stride + n)]
    return count, steps


@_compiled
def _join(stretches: np.ndarray, stride: int, signal: np.ndarray) -> None:
    """Add the stretches up where they overlap. They are overwritten."""
    for n in range(SIZE - 1, -1, -1):
        for lane in range(LANES - 1):
            stretches[np.uint64(n * LANES + lane + 1)] += stretches[np.uint64((stride + n) * LANES + lane)]
    for start in range(0, stride, LANES):
        for lane in range(LANES):
            for n in range(start, start + LANES):
                signal[np.uint64(lane * stride + n)] = stretches[np.uint64(n * LANES + lane)]
    for n in range(SIZE):
        signal[LANES * stride + n] = stretches[(stride + n + 1) * LANES - 1]


@_compiled
def _emphasise(samples: np.ndarray, margin: int, emphasis: float, signal: np.ndarray) -> None:
    count, factor = len(samples) - 1, samples.dtype.type(emphasis)
    inner, later = signal[margin:], samples[1:]
    for n in range(count):
        inner[n] = later[n] - factor * samples[n]
    for n in range(1, margin + 1):
        signal[margin - n] = inner[n]
        inner[count - 1 + n] = inner[count - 1 - n]


@_compiled
def _emphasise_adjoint(signal: np.ndarray, margin: int, emphasis: float, samples: np.ndarray) -> None:
    count, factor = len(samples) - 1, samples.dtype.type(emphasis)
    inner, later = signal[margin:], samples[1:]
    for n in range(1, margin + 1):
        inner[n] += signal[margin - n]
        inner[count - 1 - n] += inner[count - 1 + n]
    samples[0] = 0
    for n in range(count):
        later[n] = inner[n]
    for n in range(count):
        samples[n] -= factor * inner[n]


@_compiled
def _transform(stretches: np.ndarray, start: int, taper: np.ndarray, block: np.ndarray) -> None:
    """Fill `block` with the complex FFT, of radix 8, of each lane's frame from sample `start` on."""

    def tapered(point: int, eighth: int) -> Any:
        sample = 2 * (point + eighth * _EIGHTH)
        weights = halves(taper[np.uint64(sample)], taper[np.uint64(sample + 1)])
        return weights * load(stretches, (start + sample) * LANES)

    for point in range(_EIGHTH):
        early = tapered(point, 0), tapered(point, 1), tapered(point, 2), tapered(point, 3)
        late = tapered(point, 4), tapered(point, 5), tapered(point, 6), tapered(point, 7)
        _eight(early + late, point, block, point * WIDTH, _NEXT_EIGHTH)
    for first in range(0, BLOCK, _NEXT_EIGHTH):  # each eighth is finished while it is in the nearest cache
        for point in range(8):
            at = first + point * WIDTH
            _eight(_got(block, at, 8 * WIDTH, None), 8 * point, block, at, 8 * WIDTH)
        _transform_runs(block, first)


@_compiled
def _transform_adjoint(block: np.ndarray, start: int, taper: np.ndarray, stretches: np.ndarray) -> None:
    """The same stages backwards, added to `stretches`. They are the adjoint between conjugates, which `block` has."""
    for first in range(0, BLOCK, _NEXT_EIGHTH):
        _transform_runs(block, first)
        for point in range(8):
            at = first + point * WIDTH
            _eight(_got(block, at, 8 * WIDTH, 8 * point), None, block, at, 8 * WIDTH)
    for point in range(_EIGHTH):
        _eight(_got(block, point * WIDTH, _NEXT_EIGHTH, point), None, block, point * WIDTH, _NEXT_EIGHTH)
        for eighth in range(8):
            sample = 2 * (point + eighth * _EIGHTH)
            weights, at = halves(taper[np.uint64(sample)], -taper[np.uint64(sample + 1)]), (start + sample) * LANES
            store(stretches, at, load(stretches, at) + weights * load(block, point * WIDTH + eighth * _NEXT_EIGHTH))


@_compiled
def _transform_runs(block: np.ndarray, first: int) -> None:
    """The DFT of each run of eight points in one eighth."""
    for at in range(first, first + _EIGHTH * WIDTH, 8 * WIDTH):
        _eight(_got(block, at, WIDTH, None), None, block, at, WIDTH)


@_compiled
def _filter(block: np.ndarray, front: Front, totals: np.ndarray) -> None:
    """From the complex FFT to the power in each band, as (bands, LANES). A vector there spans a bin's two bands."""
    lower, weights = front.lower, front.weights

    def add(value: Any, k: Any) -> None:
        square, at = value * value, lower[k] * LANES
        store(totals, at, load(totals, at) + halves(weights[k, 0], weights[k, 1]) * (square + swapped(square)))

    totals[:] = 0
    for k in range(len(_OWN)):
        low, high = _real_bins(load(block, _PLACES[k]), load(block, _PLACES[POINTS - k]), _OWN[k])
        add(low, k)
        if k < POINTS - k:
            add(high, np.uint64(POINTS - k))


@_compiled
def _filter_adjoint(block: np.ndarray, front: Front, upstream: np.ndarray) -> None:
    """Replace `block` with the conjugate of its gradient. `upstream` is that of the bands."""
    lower, weights = front.lower, front.weights

    def slope(k: Any) -> Any:
        both = halves(weights[k, 0], weights[k, 1]) * load(upstream, lower[k] * LANES)
        return both + swapped(both)

    for k in range(len(_OWN)):
        # 2 is the square's derivative. The first and the last bin are their own mirrors, and so count twice.
        conjugating = halves(2, -2) if k else halves(4, -4)
        low, high = _real_bins(load(block, _PLACES[k]), load(block, _PLACES[POINTS - k]), _OWN[k])
        low, high = conjugating * slope(k) * low, conjugating * slope(np.uint64(POINTS - k)) * high
        low, high = _real_bins(low, high, _OWN[k])
        store(block, _PLACES[POINTS - k], high)
        store(block, _PLACES[k], low)


@_inlined
def _real_bins(own: Any, mirror: Any, share: complex) -> tuple[Any, Any]:
    """A bin of the real FFT and its mirror, from those of the complex one."""
    conjugate = mirror * halves(1, -1)
    both = _times(own - conjugate, share)
    return both + conjugate, (own - both) * halves(1, -1)


@_inlined
def _times(value: Any, factor: complex) -> Any:
    return value * filled(factor.real) - _turned(value) * filled(factor.imag)


@_inlined
def _turned(value: Any) -> Any:
    """Times -i."""
    return swapped(value) * halves(1, -1)


@_inlined
def _four(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    """The DFT of four points."""
    return (a + c) + (b + d), (a - c) + _turned(b - d), (a + c) - (b + d), (a - c) - _turned(b - d)


@_inlined
def _eight(points: tuple[Any, ...], turn: int | None, block: np.ndarray, at: int, step: int) -> None:
    """Store the DFT of eight points `step` apart, twiddled. Each bin is stored at once, to free its registers."""

    def put(k: int, even: Any, odd: Any) -> None:
        store(block, at + k * step, _twiddled(even + odd, k, turn))
        store(block, at + (k + 4) * step, _twiddled(even - odd, k + 4, turn))

    e0, e1, e2, e3 = _four(points[0], points[2], points[4], points[6])
    o0, o1, o2, o3 = _four(points[1], points[3], points[5], points[7])
    put(0, e0, o0)
    put(2, e2, _turned(o2))
    put(1, e1, (o1 + _turned(o1)) * filled(_ROOT_HALF))
    put(3, e3, (_turned(o3) - o3) * filled(_ROOT_HALF))


@_inlined
def _got(block: np.ndarray, at: int, step: int, turn: int | None) -> tuple[Any, ...]:
    """Eight points `step` apart, twiddled."""

    def one(k: int) -> Any:
        return _twiddled(load(block, at + k * step), k, turn)

    return one(0), one(1), one(2), one(3), one(4), one(5), one(6), one(7)


@_compiled
def _twiddled(value: Any, k: int, turn: int | None) -> Any:
    return value if turn is None or k == 0 else _times(value, _TWIDDLES[np.uint64(k * turn)])
