"""A user's own module or function as a detector."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.detectors.base import DetectorModel
from asr_sr_bench.models.adapter_sources import open_source as open_source
from asr_sr_bench.models.adapters import Adapter
from asr_sr_bench.models.padding import unpadded


class Detector(Adapter, DetectorModel):
    """A detector from any `f` that maps (clips, samples) to one score a clip, higher for genuine audio.

    It is judged alone with `task="spoof"`, or refuses clips in front of another model as one of the `defenses`.

    Args:
        f: it is called as by `Embedder`. If it gives only verdicts, True or 1 is genuine; set `threshold=0.5`.
        false_alarms: the share of clean development clips that the threshold is set to refuse.
        threshold: a score must exceed it. It is used as it is, in place of `false_alarms`.

    >>> too_loud = asb.Detector(lambda audio: -audio.std(dim=1), threshold=-0.02)
    >>> run = asb.evaluate(model, clips, defenses=too_loud, attacks="none", modes="adaptive")
    >>> run.cells["clean_refused"].tolist()
    [0.0]
    """

    def __init__(
        self,
        f: Callable[..., Any],
        sample_rate: int = SAMPLE_RATE,
        version: str = "",
        false_alarms: float = 0.05,
        threshold: float | None = None,
    ) -> None:
        super().__init__(f, sample_rate, version)
        self.set_alarm(false_alarms, threshold)

    def genuineness(self, features: Batch) -> Tensor:
        return torch.stack(unpadded(self._answer, features, by_utterance=features.values.is_cpu))

    def _checked(self, output: object, audio: Tensor) -> Tensor:
        is_numbers = isinstance(output, np.ndarray) and output.dtype.kind in "fiub"
        scores = torch.from_numpy(np.array(output, order="C")) if is_numbers else output
        if (
            not isinstance(scores, Tensor)
            or scores.is_complex()
            or scores.shape not in ((len(audio),), (len(audio), 1))
        ):
            expected = f"an array of shape ({len(audio)},), one score a clip and higher for genuine audio"
            raise self._wrong(output, audio, expected)
        return scores.flatten().to(audio.device, torch.float32, copy=True)


def detector(
    source: str | None = None,
    sample_rate: int = SAMPLE_RATE,
    version: str = "",
    false_alarms: float = 0.05,
    threshold: float | None = None,
) -> Detector:
    """A `Detector` on the command line."""
    function, rate = open_source(source, sample_rate)
    return Detector(function, rate, version, false_alarms, threshold)
