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

_ROW, _EIGHTH, _ROOT_HALF = 2 * LANES, POINTS // 8, np.float32(0.5**0.5)
_TURNS = np.array([np.outer(np.arange(_EIGHTH) // span * span, np.arange(8)) for span in (1, 8, 64)])
_TWIDDLES = np.exp(-2j * np.pi * _TURNS / POINTS).astype(np.complex64)
# The FFT leaves each bin at its number with the octal digits reversed. The last bin is the first again.
_PLACES, _IN_ORDER = np.append(np.arange(POINTS).reshape(8, 8, 8).T, 0), np.arange(BINS)
# A bin of the real FFT is `_OWN` times the complex FFT's, plus `_MIRRORED` times the conjugate of its mirror.
_ODD_DELAY = -1j * np.exp(-1j * np.pi * np.arange(BINS) / POINTS)
_OWN, _MIRRORED = ((1 + _ODD_DELAY) / 2).astype(np.complex64), ((1 - _ODD_DELAY) / 2).astype(np.complex64)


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
    for start in range(0, count, LANES):
        _spectrum(columns, start, front.taper, blocks[0], blocks[1])
        _to_bands(blocks[0], front, bands[start:count][:LANES])


@_compiled
def backward(samples: np.ndarray, front: Front, blocks: np.ndarray, bands: np.ndarray, gradient: np.ndarray) -> None:
    count, columns = (len(samples) - 1) // front.hop + 1, _columns(samples, front)
    one, other, to_columns = blocks[0], blocks[1], np.zeros_like(columns)
    for start in range(0, count, LANES):
        _spectrum(columns, start, front.taper, one, other)
        # Conjugated on the way in and out, the forward transform is its own adjoint.
        _from_bands(bands[start:count][:LANES], front, one, other)
        _unpack(one, _IN_ORDER, other)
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
    for n in range(count):
        later[n] = inner[n]
    for n in range(count):
        samples[n] -= factor * inner[n]


@_compiled
def _spectrum(columns: np.ndarray, start: int, taper: np.ndarray, block: np.ndarray, spare: np.ndarray) -> None:
    """Fill `block` with the real FFTs of the frames from `start` on."""
    for row in range(len(columns)):
        for step, n in enumerate(range(row, SIZE, len(columns))):
            weight = taper[n]
            for lane in range(LANES):
                block[np.uint64(n * LANES + lane)] = weight * columns[row, np.uint64(start + step + lane)]
    _transform(block, spare)
    _unpack(spare, _PLACES, block)


@_compiled
def _overlap_add(block: np.ndarray, start: int, taper: np.ndarray, columns: np.ndarray) -> None:
    """`block` has the frames' conjugates, as `_transform` leaves them."""
    for row in range(len(columns)):
        for step, n in enumerate(range(row, SIZE, len(columns))):
            place, weight = (2 * _PLACES[n // 2] + n % 2) * LANES, -taper[n] if n % 2 else taper[n]
            for lane in range(LANES):
                columns[row, np.uint64(start + step + lane)] += weight * block[np.uint64(place + lane)]


@_compiled
def _unpack(source: np.ndarray, places: np.ndarray, target: np.ndarray) -> None:
    """From the complex FFT's bins, which are at `places`, to the real FFT's."""
    for k in range(BINS):
        own, mirror, a, b = places[k], places[POINTS - k], _OWN[k], _MIRRORED[k]
        for lane in range(LANES):
            _store(target, k, lane, a * _load(source, own, lane) + b * _load(source, mirror, lane).conjugate())


@_compiled
def _to_bands(spectrum: np.ndarray, front: Front, bands: np.ndarray) -> None:
    total = np.empty(LANES, np.float32)
    for band, (first, last) in enumerate(front.spans):
        total[:] = 0
        for k in range(first, last):
            weight = front.weights[band, k]
            for lane in range(LANES):
                value = _load(spectrum, k, lane)
                total[lane] += weight * (value.real * value.real + value.imag * value.imag)
        for lane in range(len(bands)):
            bands[lane, band] = total[lane]


@_compiled
def _from_bands(bands: np.ndarray, front: Front, spectrum: np.ndarray, gains: np.ndarray) -> None:
    """Put the conjugate of its gradient in the place of `spectrum`. `gains` is room to work in."""
    upstream = np.zeros(LANES, np.float32)
    gains[: BINS * LANES] = 0
    for band, (first, last) in enumerate(front.spans):
        for lane in range(len(bands)):
            upstream[lane] = bands[lane, band]
        for k in range(first, last):
            weight = front.weights[band, k]
            for lane in range(LANES):
                gains[np.uint64(k * LANES + lane)] += weight * upstream[lane]
    for k in range(BINS):
        # 2 is the square's derivative. The first and the last bin are their own mirrors, and so count twice.
        factor = np.float32(2 if k % POINTS else 4)
        for lane in range(LANES):
            gain = factor * gains[np.uint64(k * LANES + lane)]
            _store(spectrum, k, lane, _scaled(_load(spectrum, k, lane).conjugate(), gain))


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
def _four(a: complex, b: complex, c: complex, d: complex) -> tuple[complex, complex, complex, complex]:
    """The DFT of four points."""
    return (a + c) + (b + d), (a - c) + _turned(b - d), (a + c) - (b + d), (a - c) - _turned(b - d)


@_compiled
def _stage(source: np.ndarray, twiddles: np.ndarray, target: np.ndarray) -> None:
    """One of Pease's (1968) stages of radix 8, which all read and write the same places."""
    for i in range(_EIGHTH):
        _, w1, w2, w3, w4, w5, w6, w7 = twiddles[i]
        for lane in range(LANES):
            x0, x1 = _load(source, i, lane), _load(source, i + _EIGHTH, lane)
            x2, x3 = _load(source, i + 2 * _EIGHTH, lane), _load(source, i + 3 * _EIGHTH, lane)
            x4, x5 = _load(source, i + 4 * _EIGHTH, lane), _load(source, i + 5 * _EIGHTH, lane)
            x6, x7 = _load(source, i + 6 * _EIGHTH, lane), _load(source, i + 7 * _EIGHTH, lane)
            e0, e1, e2, e3 = _four(x0, x2, x4, x6)
            o0, o1, o2, o3 = _four(x1, x3, x5, x7)
            o1, o2, o3 = _scaled(o1 + _turned(o1), _ROOT_HALF), _turned(o2), _scaled(_turned(o3) - o3, _ROOT_HALF)
            _store(target, 8 * i, lane, e0 + o0)
            _store(target, 8 * i + 1, lane, (e1 + o1) * w1)
            _store(target, 8 * i + 2, lane, (e2 + o2) * w2)
            _store(target, 8 * i + 3, lane, (e3 + o3) * w3)
            _store(target, 8 * i + 4, lane, (e0 - o0) * w4)
            _store(target, 8 * i + 5, lane, (e1 - o1) * w5)
            _store(target, 8 * i + 6, lane, (e2 - o2) * w6)
            _store(target, 8 * i + 7, lane, (e3 - o3) * w7)


@_compiled
def _transform(block: np.ndarray, bins: np.ndarray) -> None:
    """The complex FFT. `block` is overwritten."""
    _stage(block, _TWIDDLES[0], bins)
    _stage(bins, _TWIDDLES[1], block)
    _stage(block, _TWIDDLES[2], bins)
