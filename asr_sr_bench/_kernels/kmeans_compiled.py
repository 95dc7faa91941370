"""k-means on the CPU, compiled by numba. `kmeans_batched` is its plain formula."""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@_compiled
def _measure(columns: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Squared distances from `centre` to the points in `columns`, (features, frames), four features a pass."""
    features, count = columns.shape
    out[:] = 0
    whole = features - features % 4
    for d in range(0, whole, 4):
        x0, x1, x2, x3 = columns[d], columns[d + 1], columns[d + 2], columns[d + 3]
        c0, c1, c2, c3 = centre[d], centre[d + 1], centre[d + 2], centre[d + 3]
        for n in range(count):
            e0, e1, e2, e3 = x0[n] - c0, x1[n] - c1, x2[n] - c2, x3[n] - c3
            out[n] += e0 * e0 + e1 * e1 + e2 * e2 + e3 * e3
    for d in range(whole, features):
        x0, c0 = columns[d], centre[d]
        for n in range(count):
            out[n] += (x0[n] - c0) * (x0[n] - c0)


@_compiled
def _copy(vector: np.ndarray, scale: float, cosine: bool, out: np.ndarray) -> None:
    """`vector * scale`, or its direction: between directions, the squared distance is twice the cosine distance."""
    if cosine:
        power = 0.0
        for d in range(len(vector)):
            power += vector[d] * vector[d]
        scale = 1.0 / max(np.sqrt(power), 1e-12)
    for d in range(len(vector)):
        out[d] = vector[d] * scale


@_compiled
def _claim(distances: np.ndarray, cluster: int, nearest: np.ndarray, labels: np.ndarray) -> None:
    """Give `cluster` the frames to which it is strictly the nearest so far. Clusters claim in rising order.

    Written with max and min: a conditional assignment compiles to masked stores, which are several times slower.
    """
    label = np.int32(cluster)
    for n in range(len(distances)):
        labels[n] = max(labels[n], label if distances[n] < nearest[n] else np.int32(0))
        nearest[n] = min(nearest[n], distances[n])


@_compiled
def _pick(weights: np.ndarray, draw: float) -> int:
    """An index with probability in proportion to `weights`, from a `draw` in [0, 1). With no weight at all, 0."""
    total = 0.0
    for n in range(len(weights)):
        total += weights[n]
    left = draw * total
    for n in range(len(weights)):
        left -= weights[n]
        if left < 0:
            return n
    return 0


@_compiled
def _cluster(
    frames: np.ndarray, clusters: int, draws: np.ndarray, spread: bool, cosine: bool, rounds: int
) -> np.ndarray:
    """Lloyd's algorithm on one utterance. Distances are kept, and measured again only for centres that moved."""
    count, features = frames.shape
    centre = np.empty(features, np.float32)
    columns = np.empty((features, count), np.float32)
    for n in range(count):
        _copy(frames[n], 1.0, cosine, centre)
        for d in range(features):
            columns[d, n] = centre[d]

    distances = np.empty((clusters, count), np.float32)
    nearest = np.full(count, np.inf, np.float32)
    labels = np.zeros(count, np.int32)
    shuffled = np.argsort(draws[: 0 if spread else count])
    for k in range(clusters):
        first = (_pick(nearest, draws[k]) if k else int(draws[0] * count)) if spread else shuffled[k]
        for d in range(features):
            centre[d] = columns[d, first]
        _measure(columns, centre, distances[k])
        _claim(distances[k], k, nearest, labels)

    sums = np.zeros((clusters, features))
    sizes = np.zeros(clusters, np.int64)
    counted = np.full(count, -1, np.int32)
    for _ in range(rounds):
        moved = np.zeros(clusters, np.bool_)
        for n in range(count):
            old, new = counted[n], labels[n]
            if old == new:
                continue
            counted[n], moved[new] = new, True
            sizes[new] += 1
            for d in range(features):
                sums[new, d] += frames[n, d]
            if old >= 0:
                moved[old] = True
                sizes[old] -= 1
                for d in range(features):
                    sums[old, d] -= frames[n, d]
        if not moved.any():
            break
        nearest[:] = np.inf
        labels[:] = 0
        for k in range(clusters):
            if moved[k] and sizes[k]:
                _copy(sums[k], 1.0 / sizes[k], cosine, centre)
                _measure(columns, centre, distances[k])
            _claim(distances[k], k, nearest, labels)
    return labels


@_compiled
def assign(
    frames: np.ndarray,
    lengths: np.ndarray,
    clusters: np.ndarray,
    draws: np.ndarray,
    spread: bool,
    cosine: bool,
    rounds: int,
) -> np.ndarray:
    """Each frame's cluster, (batch, frames); 0 on the padding. A cluster that empties keeps its last centre.

    Args:
        frames: (batch, frames, features), float32.
        lengths, clusters: (batch,).
        draws: (batch, frames), uniform in [0, 1).
        spread: start by k-means++ rather than from distinct random frames.
        rounds: the most times that the centres move.
    """
    labels = np.zeros(frames.shape[:2], np.int64)
    for row in range(len(frames)):
        if lengths[row]:
            found = _cluster(frames[row, : lengths[row]], clusters[row], draws[row], spread, cosine, rounds)
            for n in range(len(found)):
                labels[row, n] = found[n]
    return labels
