"""DataLoaders whose items are whole batches, shared out among ranks without repeating an utterance."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.audio.pcm import SAMPLE_RATE, clip, quantize
from asr_sr_bench.audio.variation import at_speed, coloured, random_speed, samples_to_play
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import fitted
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.splits import by_speaker, shuffled
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.pipeline.scenario import Examples

_KEPT_IN_MEMORY = 3 * 3600 * SAMPLE_RATE
"""A training set of up to this many samples (0.7 GB) is decoded only once."""
_SPEED_FACTOR, _GAIN_DB = 1.18, 6.0  # at most, either way
_STEPS_AN_EPOCH = 50
_NO_AUDIO = Batch(torch.zeros(0, 0), torch.zeros(0, dtype=torch.long), (), ())


class _Whole(Dataset[Examples]):
    def __init__(self, batches: Sequence[Sequence[Utterance]]) -> None:
        self.batches = batches
        self._last: Examples | None = None

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Examples:
        utterances = tuple(self.batches[index])
        if self._last is None or self._last.utterances != utterances:  # a grid asks for one batch many times running
            self._last = Examples(utterances, load_batch(utterances) if utterances else _NO_AUDIO)
        return self._last


def whole_utterances(batches: Sequence[Sequence[Utterance]], workers: int = 0) -> DataLoader[Examples]:
    """These batches, in this order."""
    return DataLoader(_Whole(batches), batch_size=None, num_workers=workers)


class Crops(Dataset[Examples]):
    """Random crops of at most `samples`. Shorter utterances are padded, and keep their lengths."""

    def __init__(self, utterances: Sequence[Utterance], samples: int, splice: int, seed: int, workers: int) -> None:
        self.samples, self.splice, self.seed = samples, splice, seed
        self.keep = workers == 0 and sum(utterance.samples for utterance in utterances) <= _KEPT_IN_MEMORY
        self._speakers = by_speaker(sorted(utterances, key=lambda utterance: utterance.id))
        self._kept: dict[str, Tensor] = {}

    def __getitem__(self, key: tuple[int, Sequence[Utterance]]) -> Examples:
        epoch, utterances = key
        crops = [self._crop(utterance, epoch) for utterance in utterances]
        return Examples(tuple(utterances), Batch.of(crops, [utterance.id for utterance in utterances]))

    def _crop(self, utterance: Utterance, epoch: int) -> Tensor:
        """A piece of it, then one each of `splice` - 1 random utterances of its speaker."""
        size, theirs = self.samples // self.splice, self._speakers[utterance.speaker or ""]
        first = self.samples - size * (self.splice - 1)
        pieces = [self._piece(utterance, first, derive_seed(self.seed, "crop", epoch, utterance.id))]
        for number in range(1, self.splice):
            place, choice = divmod(derive_seed(self.seed, "splice", epoch, utterance.id, number), len(theirs))
            pieces.append(self._piece(theirs[choice], size, place))
        return torch.cat(pieces)

    def _piece(self, utterance: Utterance, samples: int, place: int) -> Tensor:
        kept = self._kept.get(utterance.id)
        waveform = read_audio(utterance.path, utterance.excerpt) if kept is None else kept
        if self.keep:
            self._kept[utterance.id] = waveform
        start = place % max(1, len(waveform) - samples + 1)
        return waveform[start : start + samples]


class VariedCrops(Crops):
    """Crops at a random speed, tone and level, so that a few voices stand for many. Every crop has an id of its own."""

    def __getitem__(self, key: tuple[int, Sequence[Utterance]]) -> Examples:
        step, utterances = key
        names = [f"{utterance.id} in row {row} of step {step}" for row, utterance in enumerate(utterances)]
        crops = [
            self._varied(u, derive_seed(self.seed, "crop", name)) for u, name in zip(utterances, names, strict=True)
        ]
        return Examples(tuple(utterances), Batch.of(crops, names))

    def _varied(self, utterance: Utterance, seed: int) -> Tensor:
        generator = np.random.default_rng(seed)
        speed, gain_db = random_speed(_SPEED_FACTOR, generator), generator.uniform(-_GAIN_DB, _GAIN_DB)
        piece = self._piece(utterance, samples_to_play(self.samples, speed), seed)
        played = coloured(at_speed(piece.numpy(), speed), generator)
        # A short recording keeps its length, which is known to suit the model.
        length = min(self.samples, max(len(played), utterance.samples))
        return quantize(clip(torch.from_numpy(fitted(played, length)) * 10 ** (gain_db / 20)))


class Draws(Sampler[tuple[int, Sequence[Utterance]]]):
    """Epochs of a fixed number of steps, whatever the corpus's size. Each step draws recordings by their lengths."""

    def __init__(self, utterances: Sequence[Utterance], batch_size: int, seed: int, rank: int, ranks: int) -> None:
        self.rows, self.seed, self.rank, self.ranks, self.epoch = batch_size * ranks, seed, rank, ranks, 0
        self.utterances = utterances
        lengths = np.array([utterance.samples for utterance in utterances], dtype=float)
        self._odds = lengths / lengths.sum()

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return _STEPS_AN_EPOCH

    def __iter__(self) -> Iterator[tuple[int, Sequence[Utterance]]]:
        for step in range(self.epoch * _STEPS_AN_EPOCH, (self.epoch + 1) * _STEPS_AN_EPOCH):
            generator = np.random.default_rng(derive_seed(self.seed, "draws", step))
            places = generator.choice(len(self.utterances), self.rows, p=self._odds)
            yield step, [self.utterances[place] for place in places[self.rank :: self.ranks]]


class Epochs(Sampler[tuple[int, Sequence[Utterance]]]):
    """Every rank takes the same number of steps, over its own part of an order that is new each epoch."""

    def __init__(self, utterances: Sequence[Utterance], batch_size: int, seed: int, rank: int, ranks: int) -> None:
        require(len(utterances) >= ranks, f"{len(utterances)} training utterances cannot keep {ranks} devices busy.")
        self.utterances, self.seed, self.rank, self.ranks, self.epoch = utterances, seed, rank, ranks, 0
        self.steps = min(math.ceil(len(utterances) / (batch_size * ranks)), len(utterances) // ranks)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[int, Sequence[Utterance]]]:
        own = shuffled(self.utterances, self.seed, f"epoch {self.epoch}")[self.rank :: self.ranks]
        for step in range(self.steps):
            yield self.epoch, own[step :: self.steps]
