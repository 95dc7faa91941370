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
POINTS, BINS = SIZE // 2, SIZE // 2 + 1

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(inline="always")

_EIGHTH, _ROOT_HALF = POINTS // 8, 0.5**0.5
# A gap after each eighth of a block keeps a butterfly's points out of each other's place in the cache.
_IN_ORDER = (np.arange(BINS) + np.arange(BINS) // _EIGHTH) * WIDTH
_NEXT_EIGHTH, BLOCK = int(_IN_ORDER[_EIGHTH]), int(_IN_ORDER[-1]) + WIDTH
# The FFT leaves each bin at its number with the octal digits reversed. The last bin is the first again.
_PLACES = _IN_ORDER[np.append(np.arange(POINTS).reshape(8, 8, 8).T, 0)]
_TWIDDLES = np.exp(-2j * np.pi * np.arange(POINTS) / POINTS).astype(np.complex64)
# A bin of the real FFT is `_OWN` times the complex FFT's, plus one minus that times the conjugate of its mirror.
_OWN = ((1 - 1j * np.exp(-1j * np.pi * np.arange(POINTS // 2 + 1) / POINTS)) / 2).astype(np.complex64)


class Front(NamedTuple):
    """`bins` has the span of bins under each filter, and `bands` the span of filters over each bin."""

    taper: np.ndarray
    weights: np.ndarray
    bins: np.ndarray
    bands: np.ndarray
    hop: int
    emphasis: float


class Room(NamedTuple):
    """Two arrays of `BLOCK` numbers to work in, and three of `signal_size`."""

    one: np.ndarray
    other: np.ndarray
    signal: np.ndarray
    stretches: np.ndarray
    to_stretches: np.ndarray


def signal_size(samples: int, hop: int) -> int:
    return samples + LANES * (2 * hop + SIZE)


@_compiled
def forward(samples: np.ndarray, front: Front, room: Room, bands: np.ndarray) -> None:
    count, steps = _cut(samples, front, room)
    totals = np.empty(WIDTH, np.float32)
    for step in range(steps):
        _transform_frames(room.stretches, step * front.hop, front.taper, room.one)
        _square(room.one, room.other)
        for band in range(len(front.bins)):
            total = filled(0)
            for k in range(front.bins[band, 0], front.bins[band, 1]):
                total = total + filled(front.weights[band, k]) * load(room.other, k * WIDTH)
            store(totals, 0, total + swapped(total))
            for lane, frame in enumerate(range(step, count, steps)):
                bands[frame, band] = totals[lane]


@_compiled
def backward(samples: np.ndarray, front: Front, room: Room, bands: np.ndarray, gradient: np.ndarray) -> None:
    """`gradient` may be longer than `samples`, and is zero there."""
    count, steps = _cut(samples, front, room)
    room.to_stretches[:] = 0
    for step in range(steps):
        upstream = np.zeros((len(front.bins), 2, LANES), np.float32)
        for lane, frame in enumerate(range(step, count, steps)):
            for band in range(len(front.bins)):
                upstream[band, 0, lane] = upstream[band, 1, lane] = bands[frame, band]
        _transform_frames(room.stretches, step * front.hop, front.taper, room.one)
        # Conjugated on the way in and out, the forward transform is its own adjoint.
        _square_adjoint(room.one, front, upstream.ravel(), room.other)
        _transform(room.other)
        _overlap_add(room.other, step * front.hop, front.taper, room.to_stretches)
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
def _transform_frames(stretches: np.ndarray, start: int, taper: np.ndarray, block: np.ndarray) -> None:
    """Fill `block` with the complex FFT of each lane's frame from sample `start` on."""

    def tapered(point: int, eighth: int) -> Any:
        sample = 2 * (point + eighth * _EIGHTH)
        weights = halves(taper[np.uint64(sample)], taper[np.uint64(sample + 1)])
        return weights * load(stretches, (start + sample) * LANES)

    for point in range(_EIGHTH):
        early = tapered(point, 0), tapered(point, 1), tapered(point, 2), tapered(point, 3)
        late = tapered(point, 4), tapered(point, 5), tapered(point, 6), tapered(point, 7)
        _eight(early + late, point, block, point * WIDTH, _NEXT_EIGHTH)
    _transform_eighths(block)


@_compiled
def _overlap_add(block: np.ndarray, start: int, taper: np.ndarray, stretches: np.ndarray) -> None:
    """`block` has the frames' conjugates, as `_transform` leaves them."""
    for point in range(POINTS):
        weights, place = halves(taper[2 * point], -taper[2 * point + 1]), start * LANES + point * WIDTH
        store(stretches, place, load(stretches, place) + weights * load(block, _PLACES[point]))


@_compiled
def _square(block: np.ndarray, squares: np.ndarray) -> None:
    """From the complex FFT to the squares of the real FFT's two parts, bin after bin."""
    for k in range(len(_OWN)):
        low, high = _real_bins(load(block, _PLACES[k]), load(block, _PLACES[POINTS - k]), _OWN[k])
        store(squares, k * WIDTH, low * low)
        store(squares, (POINTS - k) * WIDTH, high * high)


@_compiled
def _square_adjoint(block: np.ndarray, front: Front, upstream: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` with the conjugate of the gradient of `block`, in order. `upstream` is that of the bands."""
    weights, spans = front.weights, front.bands
    for k in range(len(_OWN)):
        to_low = to_high = filled(0)
        for band in range(spans[k, 0], spans[k, 1]):
            to_low = to_low + filled(weights[band, k]) * load(upstream, band * WIDTH)
        for band in range(spans[POINTS - k, 0], spans[POINTS - k, 1]):
            to_high = to_high + filled(weights[band, POINTS - k]) * load(upstream, band * WIDTH)
        # 2 is the square's derivative. The first and the last bin are their own mirrors, and so count twice.
        conjugating = halves(2, -2) if k else halves(4, -4)
        low, high = _real_bins(load(block, _PLACES[k]), load(block, _PLACES[POINTS - k]), _OWN[k])
        low, high = _real_bins(conjugating * to_low * low, conjugating * to_high * high, _OWN[k])
        store(target, _IN_ORDER[k], low)
        store(target, _IN_ORDER[POINTS - k], high)


@_inlined
def _real_bins(own: Any, mirror: Any, share: complex) -> tuple[Any, Any]:
    """A bin of the real FFT and its mirror, from those of the complex one."""
    conjugate = mirror * halves(1, -1)
    both = _times(own - conjugate, share)
    return both + conjugate, (own - both) * halves(1, -1)


@_inlined
def _times(value: Any, factor: complex) -> Any:
    return value * filled(factor.real) + swapped(value) * halves(-factor.imag, factor.imag)


@_inlined
def _turned(value: Any) -> Any:
    """Times -i."""
    return swapped(value) * halves(1, -1)


@_inlined
def _four(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    """The DFT of four points."""
    return (a + c) + (b + d), (a - c) + _turned(b - d), (a + c) - (b + d), (a - c) - _turned(b - d)


@_inlined
def _eight(points: tuple[Any, ...], turn: int, block: np.ndarray, at: int, step: int) -> None:
    """Store the DFT of eight points `step` apart, each bin times its twiddle."""
    e0, e1, e2, e3 = _four(points[0], points[2], points[4], points[6])
    o0, o1, o2, o3 = _four(points[1], points[3], points[5], points[7])
    o1, o2, o3 = (o1 + _turned(o1)) * filled(_ROOT_HALF), _turned(o2), (_turned(o3) - o3) * filled(_ROOT_HALF)
    bins = e0 + o0, e1 + o1, e2 + o2, e3 + o3, e0 - o0, e1 - o1, e2 - o2, e3 - o3
    for k in range(8):
        store(block, at + k * step, _times(bins[k], _TWIDDLES[k * turn]) if k and turn else bins[k])


@_compiled
def _butterfly(block: np.ndarray, at: int, step: int, turn: int) -> None:
    early = load(block, at), load(block, at + step), load(block, at + 2 * step), load(block, at + 3 * step)
    on = at + 4 * step
    late = load(block, on), load(block, on + step), load(block, on + 2 * step), load(block, on + 3 * step)
    _eight(early + late, turn, block, at, step)


@_compiled
def _transform(block: np.ndarray) -> None:
    """The complex FFT in place, of radix 8."""
    for point in range(_EIGHTH):
        _butterfly(block, point * WIDTH, _NEXT_EIGHTH, point)
    _transform_eighths(block)


@_compiled
def _transform_eighths(block: np.ndarray) -> None:
    """The last two stages. Each eighth is finished while it is in the nearest cache."""
    for first in range(0, 8 * _NEXT_EIGHTH, _NEXT_EIGHTH):
        for point in range(8):
            _butterfly(block, first + point * WIDTH, 8 * WIDTH, 8 * point)
        for point in range(0, _EIGHTH, 8):
            _butterfly(block, first + point * WIDTH, WIDTH, 0)
