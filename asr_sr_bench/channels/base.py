"""What a channel declares, and channels in sequence."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import ClassVar, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from asr_sr_bench.audio.pcm import SAMPLE_RATE, clip, quantize
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.batch import Batch, lengths_of
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.defenses.bpda import BPDA

Pool = Literal["craft", "judge"]
T = TypeVar("T")
_BEFORE, _AFTER = 10 * SAMPLE_RATE, SAMPLE_RATE
"""What a channel hears around each window of a recording. No echo is longer, and no filter looks further ahead."""


@dataclass(frozen=True)
class Draw:
    """One use of a channel.

    Attributes:
        pool: attacks and training draw from one pool of noises and rooms, and verdicts from the other.
        number: counts the draws for one utterance.
        clean: each utterance's audio before any attack, by id.
        window: counts the windows of a recording, for what is drawn anew in each.
    """

    pool: Pool = "judge"
    number: int = 0
    clean: Mapping[str, Tensor] = field(default_factory=dict)
    window: int = 0

    def pick(self, choices: Sequence[T], seed: int) -> T:
        """Successive draws go through all the choices before any comes again."""
        return choices[(derive_seed(seed, "pick") + self.number) % len(choices)]

    def generators(self, batch: Batch) -> list[np.random.Generator]:
        """One a row. They are NumPy's, so every device hears the same."""
        return [np.random.default_rng([seed, self.number, self.window]) for seed in batch.seeds]


class Channel(nn.Module, ABC):
    """A layer on the waveform that belongs to neither the attacker nor the system. It may change the lengths.

    Attributes:
        randomized: whether two draws differ. It takes its randomness from `draw`.
        differentiable: whether a gradient passes, be it only the identity's. If not, no attack can adapt to it.
        removes_speech: whether nothing that was said is left, so that the right transcript is empty.
        note: what a reader of the results has to know, such as that its rooms are simulated.
        version: raise it when the same parameters start to give other outputs.
    """

    randomized: bool = False
    differentiable: bool = True
    removes_speech: bool = False
    note: str = ""
    version: ClassVar[int] = 1

    @abstractmethod
    def forward(self, batch: Batch, draw: Draw) -> Batch:
        """With the padding at zero. Clipping and rounding come after the last channel."""

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        """As `forward`, for a long recording. `row` has its id and its seed, and no audio.

        By default every window gets the same draw. A channel that depends on the whole, as on its level, overrides it.
        """
        row = row.to(next(chain(self.parameters(), self.buffers()), row.values).device)
        return windowed(tape, lambda window, _: self(with_rows(row, [window]), draw).rows()[0])

    def fingerprint(self) -> str:
        """Changes with the content of the files that it draws from."""
        return ""

    def lacks(self, pool: Pool) -> str | None:
        """Why it cannot draw from this pool, if it cannot."""
        return None

    def meet(self, speakers: Mapping[str, str | None], enrolled: Collection[str]) -> None:
        """Told, before any work, who speaks each utterance and who is enrolled."""

    def site(self, seed: int, draw: Draw) -> str | None:
        """Where a row is heard in this draw, if draws from one place are alike."""
        return None


class Chain(nn.Module):
    """Channels in sequence, with their output as 16 bits hold it.

    >>> from asr_sr_bench.channels.level import Gain
    >>> Chain([Gain(2.0)])(Batch.of([torch.tensor([0.25, 0.75])]), Draw()).values.tolist()
    [[0.5, 0.999969482421875]]
    """

    def __init__(self, channels: Sequence[Channel]) -> None:
        super().__init__()
        self.channels, self.layers = tuple(channels), nn.ModuleList(channels)
        self.randomized = any(channel.randomized for channel in channels)
        self.differentiable = all(channel.differentiable for channel in channels)
        self.removes_speech = any(channel.removes_speech for channel in channels)

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        heard = batch
        for channel, own in zip(self.channels, self._seeded(batch), strict=True):
            heard = channel(own.with_values(heard.values, heard.lengths), draw)
            draw = Draw(draw.pool, draw.number)  # what reaches the next one is no longer the clean audio
        clipped = clip(heard.values)
        return batch.with_values(BPDA.apply(quantize(clipped.detach()), clipped), heard.lengths)

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        """As `forward`, for a long recording. `row` has its id and its seed, and no audio."""
        for channel, own in zip(self.channels, self._seeded(row), strict=True):
            tape = channel.along(tape, own, draw)
        return Tape(map(quantize, tape.split(WINDOW)))

    def sites(self, batch: Batch, draw: Draw) -> list[str | None]:
        """Where each row is heard: the first site that one of the channels names, if any does."""
        pairs = zip(self.channels, self._seeded(batch), strict=True)
        named = [[channel.site(seed, draw) for seed in own.seeds] for channel, own in pairs]
        return [next(filter(None, row), None) for row in zip(*named, strict=True)]

    def _seeded(self, batch: Batch) -> list[Batch]:
        """The batch with each channel's seeds. They follow its class alone, so a noise is the same at any severity."""
        names = [type(channel).__name__ for channel in self.channels]
        return [batch.reseeded(name, names[:place].count(name)) for place, name in enumerate(names)]


def windowed(tape: Tape, function: Callable[[Tensor, int], Tensor]) -> Tape:
    """`function` of a recording, which is given each window with its surroundings, and the window's number.

    The function may change the speed, and add a tail. Two trials of it tell these apart.

    >>> len(windowed(Tape([torch.ones(3 * WINDOW)]), lambda window, _: window[::2])) / WINDOW
    1.5
    """
    short, long = (len(function(torch.full((size,), 0.01), 0)) for size in (_BEFORE, 2 * _BEFORE))
    stretch = (long - short) / _BEFORE

    def middles() -> Iterator[Tensor]:
        for number, start in enumerate(range(0, len(tape), WINDOW)):
            before = min(start, _BEFORE)
            output = function(tape[start - before : start + WINDOW + _AFTER], number)
            is_last = start + WINDOW >= len(tape)
            yield output[round(before * stretch) : None if is_last else round((before + WINDOW) * stretch)]

    return Tape(middles())


def with_rows(batch: Batch, rows: Sequence[Tensor]) -> Batch:
    """The same utterances with these waveforms, of any lengths."""
    values = nn.utils.rnn.pad_sequence(list(rows), batch_first=True).to(batch.values)
    return batch.with_values(values, lengths_of([len(row) for row in rows], values.device))


def each_on_host(batch: Batch, function: Callable[[np.ndarray], np.ndarray]) -> Batch:
    """`function` of each row, by a library that has no gradient. If it keeps the lengths, the identity's passes."""
    output = with_rows(batch, [torch.from_numpy(function(row.numpy(force=True))) for row in batch.rows()])
    if batch.values.requires_grad and output.sizes == batch.sizes:
        return output.with_values(BPDA.apply(output.values, batch.masked().values[:, : output.values.shape[1]]))
    return output


def fitted(samples: np.ndarray, length: int) -> np.ndarray:
    """Cut, or filled up with zeros."""
    return np.pad(samples[:length], (0, max(0, length - len(samples))))
