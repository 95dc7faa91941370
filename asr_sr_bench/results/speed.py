"""A cell's speed, from the times that its recogniser took for clean clips."""

from collections.abc import Iterable

import numpy as np

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.grouping import group

SPEED_COLUMNS = {
    "rtfx": "the seconds of clean audio that a recogniser transcribes in a second",
    "latency_p50": "the median seconds for one clip",
    "latency_p95": "the 95th percentile of the seconds for one clip",
    "timed_n": "the clips that were timed",
    "timed_on": "the device that was timed",
}
"""The columns of results.csv that differ between two runs of one command, with their meanings."""


def speed_columns(entries: Iterable[Row]) -> Row:
    """A cell's speed, from its stored records. If the run moved between devices, the one that timed most counts.

    >>> clips = [{"latency": 0.5, "audio_seconds": 3, "timed_on": "a GPU"}, {"id": "not timed"}]
    >>> speed_columns(clips)
    {'rtfx': 6.0, 'latency_p50': 0.5, 'latency_p95': 0.5, 'timed_n': 1, 'timed_on': 'a GPU'}
    """
    by_device = group((entry for entry in entries if "latency" in entry), lambda entry: entry["timed_on"])
    if not by_device:
        return {}
    device, timed = max(by_device.items(), key=lambda each: len(each[1]))
    seconds = [entry["latency"] for entry in timed]
    rtfx = sum(entry["audio_seconds"] for entry in timed) / sum(seconds)
    median, slow = np.quantile(seconds, [0.5, 0.95]).tolist()
    return dict(zip(SPEED_COLUMNS, (rtfx, median, slow, len(timed), device), strict=True))
