"""The compiled loops of `MelPower`, on many frames at once, each in one lane of the processor's vectors.

A library's FFT takes one frame at a time, and spends most of it on shuffling that frame's samples between lanes.
Here a block is (points, 2, LANES), flattened: the point, its real or imaginary part, and the frame. A frame's even and
odd samples are the real and imaginary parts of a complex FFT of half its length.

They are in one file because Numba's cache does not notice a change in another.
"""

from typing import NamedTuple

import numba
import numpy as np

SIZE, LANES = 1024, 64
POINTS, BINS = SIZE // 2, SIZE // 2 + 1

_compiled = numba.njit(cache=True, nogil=True, fastmath=True)
_inlined = numba.njit(inline="always", fastmath=True)

_ROW, _EIGHTH, _HALF, _ROOT_HALF = 2 * LANES, POINTS // 8, POINTS // 2 + 1, np.float32(0.5**0.5)
_TURNS = np.array([np.outer(np.arange(_EIGHTH) // span * span, np.arange(8)) for span in (1, 8, 64)])
_TWIDDLES = np.exp(-2j * np.pi * _TURNS / POINTS).astype(np.complex64)
# The FFT leaves each bin at its number with the octal digits reversed. The last bin is the first again.
_PLACES = np.append(np.arange(POINTS).reshape(8, 8, 8).T, 0)
# Powers are kept with each bin of the lower half followed by its mirror.
_POWER_ROWS = np.minimum(2 * np.arange(BINS), 2 * np.arange(BINS)[::-1] + 1)
# A bin of the real FFT is `_OWN` times the complex FFT's, plus one minus that times the conjugate of its mirror.
_OWN = ((1 - 1j * np.exp(-1j * np.pi * np.arange(_HALF) / POINTS)) / 2).astype(np.complex64)


class Front(NamedTuple):
    """`spans` is (bands, 2): the bins from each filter's first to past its last."""

    taper: np.ndarray
    weights: np.ndarray
    spans: np.ndarray
    hop: int
    emphasis: float


@_compiled
def forward(samples: np.ndarray, front: Front, blocks: np.ndarray, bands: np.ndarray) -> None:
    count, columns = (len(samples) - 1) // front.hop + 1, _columns(samples, front)
    one, other = blocks[0], blocks[1]
    for start in range(0, count, LANES):
        _transform_frames(columns, start, front.taper, one, other)
        _power(one, other)
        _to_bands(other, front, bands[start:count][:LANES])


@_compiled
def backward(samples: np.ndarray, front: Front, blocks: np.ndarray, bands: np.ndarray, gradient: np.ndarray) -> None:
    count, columns = (len(samples) - 1) // front.hop + 1, _columns(samples, front)
    one, other, gains, to_columns = blocks[0], blocks[1], blocks[2], np.zeros_like(columns)
    for start in range(0, count, LANES):
        _transform_frames(columns, start, front.taper, one, other)
        _from_bands(bands[start:count][:LANES], front, gains)
        # Conjugated on the way in and out, the forward transform is its own adjoint.
        _power_adjoint(one, gains, other)
        _transform(other, one)
        _overlap_add(one, start, front.taper, to_columns)
    _emphasise_adjoint(_transposed(to_columns).ravel(), POINTS, front.emphasis, gradient)


@_compiled
def _columns(samples: np.ndarray, front: Front) -> np.ndarray:
    """The emphasised signal with one hop to a column, so that a row holds the same sample of frame after frame."""
    signal = np.zeros(((len(samples) + SIZE) // front.hop + LANES + 1, front.hop), np.float32)
    _emphasise(samples, POINTS, front.emphasis, signal.ravel())
    return _transposed(signal)


@_compiled
def _transposed(matrix: np.ndarray) -> np.ndarray:
    rows, width = matrix.shape
    flipped = np.empty((width, rows), np.float32)
    for start in range(0, rows, LANES):
        for column in range(width):
            for row in range(np.uint64(start), np.uint64(min(start + LANES, rows))):
                flipped[column, row] = matrix[row, column]
    return flipped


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
def _transform_frames(columns: np.ndarray, start: int, taper: np.ndarray, bins: np.ndarray, spare: np.ndarray) -> None:
    """The complex FFTs of the frames from `start` on. The first stage tapers each point as it reads it."""
    hop, width = columns.shape
    flat, points = columns.ravel(), spare[: 8 * _ROW]
    for i in range(_EIGHTH):
        for part in range(16):
            n = 2 * (i + part // 2 * _EIGHTH) + part % 2
            weight, first = taper[n], n % hop * width + start + n // hop
            for lane in range(LANES):
                points[np.uint64(part * LANES + lane)] = weight * flat[np.uint64(first + lane)]
        _butterfly(points, 0, 1, _TWIDDLES[0, i], bins, 8 * i)
    _stage(bins, _TWIDDLES[1], spare)
    _stage(spare, _TWIDDLES[2], bins)


@_compiled
def _overlap_add(block: np.ndarray, start: int, taper: np.ndarray, columns: np.ndarray) -> None:
    """`block` has the frames' conjugates, as `_transform` leaves them."""
    for row in range(len(columns)):
        for step, n in enumerate(range(row, SIZE, len(columns))):
            place, weight = (2 * _PLACES[n // 2] + n % 2) * LANES, -taper[n] if n % 2 else taper[n]
            if weight == 0:
                continue
            for lane in range(LANES):
                columns[row, np.uint64(start + step + lane)] += weight * block[np.uint64(place + lane)]


@_inlined
def _real_bins(own: complex, mirror: complex, share: complex) -> tuple[complex, complex]:
    """A bin of the real FFT and its mirror, from those of the complex one."""
    both = share * (own - mirror.conjugate())
    return both + mirror.conjugate(), (own - both).conjugate()


@_compiled
def _power(bins: np.ndarray, power: np.ndarray) -> None:
    """The real FFT's power, at `_POWER_ROWS`, from the complex FFT."""
    for k in range(_HALF):
        own, mirror, share = _PLACES[k], _PLACES[POINTS - k], _OWN[k]
        for lane in range(LANES):
            low, high = _real_bins(_load(bins, own, lane), _load(bins, mirror, lane), share)
            _store(power, k, lane, complex(_squared(low), _squared(high)))


@_compiled
def _power_adjoint(bins: np.ndarray, gains: np.ndarray, target: np.ndarray) -> None:
    """The conjugate of the gradient of `bins`, in order. `gains` is that of their power."""
    spare = np.empty(_ROW, np.float32)  # the compiler gives up on vectors if a loop writes at two unrelated places
    gains[BINS * LANES : _HALF * _ROW] = gains[POINTS * LANES : BINS * LANES]  # the middle bin is its own mirror
    for k in range(_HALF):
        # 2 is the square's derivative. The first and the last bin are their own mirrors, and so count twice.
        own, mirror, share, factor = _PLACES[k], _PLACES[POINTS - k], _OWN[k], np.float32(2 if k else 4)
        for lane in range(LANES):
            low, high = _real_bins(_load(bins, own, lane), _load(bins, mirror, lane), share)
            gain = _scaled(_load(gains, k, lane), factor)
            low, high = _real_bins(_scaled(low.conjugate(), gain.real), _scaled(high.conjugate(), gain.imag), share)
            _store(target, k, lane, low)
            _store(spare, 0, lane, high)
        for lane in range(LANES):
            _store(target, POINTS - k, lane, _load(spare, 0, lane))


@_compiled
def _to_bands(power: np.ndarray, front: Front, bands: np.ndarray) -> None:
    total = np.empty(LANES, np.float32)
    for band, (first, last) in enumerate(front.spans):
        total[:] = 0
        for k in range(first, last):
            weight, row = front.weights[band, k], _POWER_ROWS[k]
            for lane in range(LANES):
                total[lane] += weight * power[np.uint64(row * LANES + lane)]
        for lane in range(len(bands)):
            bands[lane, band] = total[lane]


@_compiled
def _from_bands(bands: np.ndarray, front: Front, gains: np.ndarray) -> None:
    upstream = np.zeros(LANES, np.float32)
    gains[: BINS * LANES] = 0
    for band, (first, last) in enumerate(front.spans):
        for lane in range(len(bands)):
            upstream[lane] = bands[lane, band]
        for k in range(first, last):
            weight, row = front.weights[band, k], _POWER_ROWS[k]
            for lane in range(LANES):
                gains[np.uint64(row * LANES + lane)] += weight * upstream[lane]


@_inlined
def _load(block: np.ndarray, point: int, lane: int) -> complex:
    """Indices are unsigned throughout, or the compiler allows for negative ones and gives up on vectors."""
    place = np.uint64(point * _ROW + lane)
    return complex(block[place], block[place + np.uint64(LANES)])


@_inlined
def _store(block: np.ndarray, point: int, lane: int, value: complex) -> None:
    place = np.uint64(point * _ROW + lane)
    block[place], block[place + np.uint64(LANES)] = value.real, value.imag


@_inlined
def _turned(value: complex) -> complex:
    """Times -i."""
    return complex(value.imag, -value.real)


@_inlined
def _scaled(value: complex, factor: float) -> complex:
    return complex(value.real * factor, value.imag * factor)


@_inlined
def _squared(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@_inlined
def _four(a: complex, b: complex, c: complex, d: complex) -> tuple[complex, complex, complex, complex]:
    """The DFT of four points."""
    return (a + c) + (b + d), (a - c) + _turned(b - d), (a + c) - (b + d), (a - c) - _turned(b - d)


@_inlined
def _butterfly(source: np.ndarray, first: int, step: int, twiddles: np.ndarray, target: np.ndarray, place: int) -> None:
    """The DFT of eight points that are `step` apart, twiddled, to eight in a row."""
    _, w1, w2, w3, w4, w5, w6, w7 = twiddles
    for lane in range(LANES):
        x0, x1 = _load(source, first, lane), _load(source, first + step, lane)
        x2, x3 = _load(source, first + 2 * step, lane), _load(source, first + 3 * step, lane)
        x4, x5 = _load(source, first + 4 * step, lane), _load(source, first + 5 * step, lane)
        x6, x7 = _load(source, first + 6 * step, lane), _load(source, first + 7 * step, lane)
        e0, e1, e2, e3 = _four(x0, x2, x4, x6)
        o0, o1, o2, o3 = _four(x1, x3, x5, x7)
        o1, o2, o3 = _scaled(o1 + _turned(o1), _ROOT_HALF), _turned(o2), _scaled(_turned(o3) - o3, _ROOT_HALF)
        _store(target, place, lane, e0 + o0)
        _store(target, place + 1, lane, (e1 + o1) * w1)
        _store(target, place + 2, lane, (e2 + o2) * w2)
        _store(target, place + 3, lane, (e3 + o3) * w3)
        _store(target, place + 4, lane, (e0 - o0) * w4)
        _store(target, place + 5, lane, (e1 - o1) * w5)
        _store(target, place + 6, lane, (e2 - o2) * w6)
        _store(target, place + 7, lane, (e3 - o3) * w7)


@_compiled
def _stage(source: np.ndarray, twiddles: np.ndarray, target: np.ndarray) -> None:
    """One of Pease's (1968) stages of radix 8, which all read and write the same places."""
    for i in range(_EIGHTH):
        _butterfly(source, i, _EIGHTH, twiddles[i], target, 8 * i)


@_compiled
def _transform(block: np.ndarray, bins: np.ndarray) -> None:
    """The complex FFT. `block` is overwritten."""
    _stage(block, _TWIDDLES[0], bins)
    _stage(bins, _TWIDDLES[1], block)
    _stage(block, _TWIDDLES[2], bins)
