"""Dividing a batch's rows: into passes that fit the device, and around a row that gets no answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer

_GPU_FACTOR = 16
T = TypeVar("T")


@dataclass(frozen=True)
class _Shortage:
    """A pass that ran out of memory, and the most rows that any pass at least as costly gets from then on."""

    samples: int
    gradients: bool
    rows: int

    def applies_to(self, audio: Batch) -> bool:
        return audio.values.shape[1] >= self.samples and (torch.is_grad_enabled() or not self.gradients)


class Passes:
    """How many rows a pass may take, by what the device has run out of memory on so far."""

    def __init__(self) -> None:
        self._shortages: list[_Shortage] = []

    def rows(self, audio: Batch, on_a_cpu: int, chains: int) -> int:
        """From the rows that a CPU takes through one chain of defenses, to those that this device takes through all."""
        usual = on_a_cpu if audio.values.is_cpu else on_a_cpu * _GPU_FACTOR
        limits = [shortage.rows for shortage in self._shortages if shortage.applies_to(audio)]
        return max(1, min([usual // chains, *limits]))

    def ran_out(self, audio: Batch, rows: int) -> None:
        self._shortages.append(_Shortage(audio.values.shape[1], torch.is_grad_enabled(), rows // 2))


def isolating_errors(work: Callable[[Sequence[int]], list[T]], rows: Sequence[int]) -> list[T | NoAnswer]:
    """`work` on these rows or, if the system gives no answer, on each alone, so that its mates keep theirs."""
    try:
        return list(work(rows))
    except NoAnswer as error:
        if len(rows) == 1:
            return [error]
    return [found for row in rows for found in isolating_errors(work, [row])]
