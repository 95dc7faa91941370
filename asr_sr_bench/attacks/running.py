"""State per utterance, for searches that end at a different step for each."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor

from asr_sr_bench.attacks.objective import Ledger, Probe, QueriesSpent
from asr_sr_bench.batch import Batch


class Running:
    """The utterances still being searched. Every public tensor attribute, a subclass's too, has one row for each.

    Attributes:
        audio: their clean audio.
        best, loss, share: the best point of each, with its loss and its share of successful draws.
        done: set it, and the row keeps its best point and leaves.
        reserve: queries that each row leaves unspent under a cap.
    """

    def __init__(self, audio: Batch) -> None:
        self.audio, self.best, self.reserve = audio, audio.values, 0
        self.loss = audio.values.new_full((len(audio),), torch.inf, dtype=torch.float64)
        self.share = audio.values.new_zeros(len(audio))
        self.done = torch.zeros_like(self.share, dtype=torch.bool)
        self._places = torch.arange(len(audio), device=audio.values.device)
        self._left = {"best": self.best, "loss": self.loss, "share": self.share}

    @property
    def met(self) -> Tensor:
        """Whether each best point meets the goal."""
        return self.share > 0.5

    def everyone(self, name: str = "best") -> Tensor:
        """`best`, `loss` or `share` for all the rows that the search began with."""
        rows = getattr(self, name)
        return rows if len(rows) == len(self._left[name]) else self._left[name].index_copy(0, self._places, rows)

    def keep(self, where: Tensor, waveforms: Tensor, loss: Tensor) -> Tensor:
        """Make `waveforms` the best points of the unfinished rows in `where`, and return which rows those are."""
        where = where & ~self.done
        everywhere = where.is_cpu and bool(where.all())  # as it usually is, which saves a pass over the audio
        self.best = waveforms if everywhere else torch.where(where[:, None], waveforms, self.best)
        self.loss = torch.where(where, loss, self.loss)
        return where

    def offer(self, waveforms: Tensor, probe: Probe) -> Tensor:
        """Keep the better points and return `best`. Meeting the goal counts first, then a loss that is no higher."""
        better = torch.where(probe.met == self.met, probe.loss <= self.loss, probe.met)
        better = self.keep(better, waveforms, probe.loss)
        self.share = torch.where(better, probe.share, self.share)
        return self.best

    def steps(self, count: int, ledger: Ledger, cost: int) -> Iterator[int]:
        """Count from 0 while any row is left. Rows leave when done, or when the cap has no room for `cost` queries."""
        for step in range(count):
            done = self.done.tolist()  # a GPU is waited for, since a row that stayed would be charged more queries
            rows = [
                row
                for row, name in enumerate(self.audio.ids)
                if not done[row] and ledger.affords(name, cost + self.reserve)
            ]
            if len(rows) < len(self.audio):
                self._narrow(rows)
            if not rows:
                return
            yield step

    def _narrow(self, rows: list[int]) -> None:
        self._left = {name: self.everyone(name) for name in self._left}
        self.audio, self._places = self.audio.select(rows), self._places[rows]
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and not name.startswith("_"):
                setattr(self, name, value[rows])


def one_by_one(search: Callable[[Batch], Iterator[Tensor]], audio: Batch) -> Iterator[Tensor]:
    """Run `search` on each utterance alone, without its padding, and yield the whole batch's waveforms.

    For searches whose state is many times the size of the audio. A cap on queries ends only the utterance at hand.
    """
    found = audio.values.clone()
    for row, waveform in enumerate(audio.rows()):
        with suppress(QueriesSpent):
            for best in search(audio.select([row]).with_values(waveform[None])):
                found[row, : len(waveform)] = best[0]
                yield found


def stalled(loss: Tensor, earlier: Tensor) -> Tensor:
    """Whether `loss` is under 0.01% better than `earlier`; never if `earlier` is infinite, as at the first check."""
    return earlier.isfinite() & (loss >= earlier - 1e-4 * earlier.abs())
