"""Utterances in a padded tensor, with their lengths, names and random streams."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.weak import WeakTensorKeyDictionary

from asr_sr_bench.common.hashing import derive_seed

_on_host = WeakTensorKeyDictionary()
"""The values of lengths that are on a GPU, where reading them back would stall it."""


def send(numbers: Sequence[int] | Sequence[Sequence[int]], device: torch.device | str) -> Tensor:
    """Whole numbers as a tensor on `device`, with no wait for the work that is queued there."""
    return torch.tensor(numbers, dtype=torch.long).to(device, non_blocking=True)


def send_padded(rows: Sequence[Sequence[int]], device: torch.device | str) -> Tensor:
    """As `send`, with the shorter rows filled up with zeros."""
    width = max(map(len, rows))
    return send([[*row, *[0] * (width - len(row))] for row in rows], device)


def lengths_of(sizes: Sequence[int], device: torch.device | str) -> Tensor:
    """Lengths for a batch, which `Batch.sizes` can tell without asking the device."""
    lengths = send(sizes, device)
    if not lengths.is_cpu:
        _on_host[lengths] = list(sizes)
    return lengths


def length_mask(lengths: Tensor, width: int) -> Tensor:
    """(batch, width), true inside each utterance."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


@dataclass(frozen=True, eq=False)
class Batch:
    """What flows between the stages of a system.

    Attributes:
        values: (batch, samples) of mono 16 kHz audio in [-1, 1), or (batch, frames, features). Zero past `lengths`.
        lengths: (batch,), valid samples or frames, on the device of `values`.
        ids: the utterance behind each row. Rows that are variants of one utterance share its id.
        seeds: each row's random stream. Every draw derives from it, so batch-mates and call order change nothing.
        energy: (batch, frames), log energy carried along for a later voice-activity stage, if the model has one.
        crossed: which draw of which channel the audio has crossed, if any.
    """

    values: Tensor
    lengths: Tensor
    ids: tuple[str, ...]
    seeds: tuple[int, ...]
    energy: Tensor | None = None
    crossed: Hashable = None

    @classmethod
    def of(cls, rows: Sequence[Tensor], ids: Sequence[str] | None = None) -> Self:
        """Pad `rows` of any lengths into a batch. Without `ids`, rows are named by position."""
        names = tuple(map(str, range(len(rows)))) if ids is None else tuple(ids)
        if len(names) != len(rows):
            raise ValueError(f"{len(rows)} rows but {len(names)} ids")
        lengths = lengths_of([len(row) for row in rows], rows[0].device)
        return cls(pad_sequence(list(rows), batch_first=True), lengths, names, tuple(map(derive_seed, names)))

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> Self:
        """The rows of audio batches, one after another."""
        width = max(p.values.shape[1] for p in parts)
        values = torch.cat([torch.constant_pad_nd(p.values, (0, width - p.values.shape[1])) for p in parts])
        lengths = lengths_of([size for p in parts for size in p.sizes], values.device)
        return cls(values, lengths, sum((p.ids for p in parts), ()), sum((p.seeds for p in parts), ()))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def mask(self) -> Tensor:
        """True on valid samples or frames; broadcasts against `values`."""
        mask = length_mask(self.lengths, self.values.shape[1])
        return mask if self.values.dim() == 2 else mask[:, :, None]

    @property
    def finite(self) -> Tensor:
        """(batch,), whether a row is free of NaN and infinities."""
        return self.values.detach().flatten(1).float().sum(dim=1).isfinite()

    @property
    def sizes(self) -> list[int]:
        """`lengths` as numbers. Only those that were computed on a GPU have to be waited for."""
        return _on_host.get(self.lengths) or self.lengths.tolist()

    def rows(self) -> list[Tensor]:
        """Each utterance without its padding."""
        return [row[:length] for row, length in zip(self.values, self.sizes, strict=True)]

    def with_values(self, values: Tensor, lengths: Tensor | None = None) -> Self:
        """The same utterances with other content. The caller keeps the padding at zero; see `masked`."""
        return replace(self, values=values, lengths=self.lengths if lengths is None else lengths)

    def masked(self) -> Self:
        """With the padding set to zero."""
        return self.with_values(self.values * self.mask) if self.padded else self

    @property
    def padded(self) -> bool:
        """Whether there may be padding. On a GPU it is assumed, since reading a length would stall."""
        return not self.lengths.is_cpu or int(self.lengths.min()) < self.values.shape[1]

    def trimmed(self) -> Self:
        """Without the padding that no row needs. Left as it is where reading the lengths would stall a GPU."""
        if not self.values.is_cpu and self.lengths not in _on_host:
            return self
        width = max(self.sizes)
        if width == self.values.shape[1]:
            return self
        energy = None if self.energy is None else self.energy[:, :width]
        return replace(self, values=self.values[:, :width], energy=energy)

    def select(self, rows: Sequence[int] | slice | Tensor) -> Self:
        """Some rows, by indices, a slice or a boolean mask. The padded width stays."""
        if isinstance(rows, Tensor):
            rows = (rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows).tolist()
        picked = range(len(self))[rows] if isinstance(rows, slice) else rows
        known = _on_host.get(self.lengths)

        def take(tensor: Tensor) -> Tensor:
            return tensor[rows] if isinstance(rows, slice) else tensor[send(picked, tensor.device)]

        return type(self)(
            take(self.values),
            take(self.lengths) if known is None else lengths_of([known[row] for row in picked], self.values.device),
            tuple(self.ids[row] for row in picked),
            tuple(self.seeds[row] for row in picked),
            None if self.energy is None else take(self.energy),
            self.crossed,
        )

    def chunks(self, size: int) -> Iterator[Self]:
        """Consecutive groups of at most `size` rows, each trimmed."""
        for start in range(0, len(self), size):
            yield self.select(slice(start, start + size)).trimmed()

    def copies(self, draws: range) -> Self:
        """Each row once per draw, side by side (a0, a1, b0, b1), every copy with a random stream of its own."""
        count, known = len(draws), _on_host.get(self.lengths)
        return type(self)(
            self.values.repeat_interleave(count, dim=0),
            self.lengths.repeat_interleave(count)
            if known is None
            else lengths_of([size for size in known for _ in draws], self.values.device),
            tuple(name for name in self.ids for _ in draws),
            tuple(derive_seed(seed, "draw", draw) for seed in self.seeds for draw in draws),
            None if self.energy is None else self.energy.repeat_interleave(count, dim=0),
            self.crossed,
        )

    def reseeded(self, *labels: str | int) -> Self:
        """With random streams that are independent of these and of those under any other `labels`."""
        return replace(self, seeds=tuple(derive_seed(seed, *labels) for seed in self.seeds))

    def generators(self, *labels: str | int) -> list[torch.Generator]:
        """One generator a row, on the batch's device."""
        return [torch.Generator(self.values.device).manual_seed(seed) for seed in self.reseeded(*labels).seeds]

    def normal(self, *labels: str | int) -> Tensor:
        """Standard normal noise shaped like `values`, zero on the padding."""
        noise = torch.zeros_like(self.values) if self.padded else torch.empty_like(self.values)
        for row, generator in zip(self.with_values(noise).rows(), self.generators(*labels), strict=True):
            row.normal_(generator=generator)
        return noise

    def uniform(self, *labels: str | int) -> Tensor:
        """Uniform noise in [-1, 1) shaped like `values`, zero on the padding."""
        noise = torch.zeros_like(self.values)
        for row, generator in zip(self.with_values(noise).rows(), self.generators(*labels), strict=True):
            row.uniform_(-1.0, 1.0, generator=generator)
        return noise

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return replace(
            self,
            values=self.values.to(device, non_blocking=non_blocking),
            lengths=lengths_of(self.sizes, device),
            energy=None if self.energy is None else self.energy.to(device, non_blocking=non_blocking),
        )
