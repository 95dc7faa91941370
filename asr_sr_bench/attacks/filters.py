"""What attacks share that fit one filter on some spoofs, and then pass others through it without a query."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.base import Attack, GradientAttack
from asr_sr_bench.attacks.objective import Objective, Probe
from asr_sr_bench.audio.pcm import clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoAnswer, UserError


@dataclass(frozen=True, kw_only=True)
class FilterAttack(GradientAttack):
    """Adam on the taps of one filter for each group of spoofs. Those of the epoch with the least loss are kept.

    Attributes:
        fit_spoofs: the most that one filter is fitted on. None of them is tested.
    """

    eot_draws: PositiveInt = 1
    epochs: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat
    fit_spoofs: PositiveInt

    looks = least_looks = 0

    @abstractmethod
    def group(self, spoof: Utterance) -> tuple[str, ...] | None:
        """What the spoofs that share a filter have in common. None if it has no filter for such a spoof."""

    @abstractmethod
    def start(self, generator: torch.Generator) -> Tensor:
        """The taps before the first step."""

    @abstractmethod
    def filtered(self, waveform: Tensor, taps: Tensor) -> Tensor:
        """(samples,), with a gradient to the taps."""

    def optimizer(self, taps: Tensor) -> torch.optim.Optimizer:
        return torch.optim.Adam([taps], self.rate)

    def pull(self, probe: Probe) -> Tensor:
        """Each row's part in a step, from its margin and that margin's gradient."""
        return probe.gradient

    def constrain(self, taps: Tensor) -> None:
        """Change the taps in place after each step."""

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        raise UserError(f"{type(self).__name__} has to be fitted on other spoofs first, as bench.py does.")

    def applied(self, audio: Batch, taps: Tensor) -> Batch:
        """Row by row, so that batch-mates change no rounding."""
        rows = [self.filtered(row, taps) for row in audio.rows()]
        return audio.trimmed().with_values(clip(Batch.of(rows).values))

    def fit(self, objective: Objective, audio: Batch) -> tuple[Tensor, Record]:
        """The taps, and their success on the spoofs that they were fitted on."""
        seed = derive_seed(*audio.seeds)
        taps = self.start(torch.Generator().manual_seed(seed)).to(audio.values).requires_grad_()
        optimizer, generator = self.optimizer(taps), np.random.default_rng(seed)
        best, least = taps.detach().clone(), np.inf
        with objective.judging(audio.values.device):
            for epoch in range(self.epochs):
                order, total = generator.permutation(len(audio)).tolist(), 0.0
                for start in range(0, len(audio), self.batch_size):
                    batch = audio.select(order[start : start + self.batch_size]).reseeded(epoch)
                    total += self._step(objective, batch, taps, optimizer)
                if total < least:
                    best, least = taps.detach().clone(), total
            success = objective.share(self.applied(audio, best)).mean().item()
        if objective.ledger.not_finite() or all(dead.all() for *_, dead in objective.ledger.steps):
            raise NoAnswer("the gradients were zero or not finite, so no filter could be fitted")
        return best, {"fitted_success": success, "fitting_queries": objective.ledger.queries.total()}

    def _step(self, objective: Objective, audio: Batch, taps: Tensor, optimizer: torch.optim.Optimizer) -> float:
        """Returns the sum of the margins before the step."""
        with torch.enable_grad():
            attacked = self.applied(audio, taps)
        probe = objective.gradient(attacked.with_values(attacked.values.detach()), objective.margin())
        (taps.grad,) = torch.autograd.grad(attacked.values, taps, self.pull(probe) / len(audio))
        optimizer.step()
        with torch.no_grad():
            self.constrain(taps)
        return probe.loss.sum().item()


@dataclass(frozen=True, kw_only=True)
class Filtering(Attack):
    """A filter attack once it is fitted.

    Attributes:
        files: by an utterance's id, where the taps for its group are saved, with their facts or else an error.
    """

    attack: FilterAttack
    files: Mapping[str, Path]

    looks = least_looks = 0

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        found = torch.zeros_like(audio.values)
        for row, (name, waveform) in enumerate(zip(audio.ids, audio.rows(), strict=True)):
            saved = torch.load(self.files[name], "cpu", weights_only=True)
            if "error" in saved:
                raise NoAnswer(saved["error"])
            found[row, : len(waveform)] = self.attack.filtered(waveform, saved["taps"].to(waveform))
            objective.ledger.facts[name] = saved["facts"]
        yield found


def centred(waveforms: Tensor, taps: Tensor) -> Tensor:
    """(..., samples): each convolved with its (..., taps), whose middle one causes no delay."""
    samples, delay = waveforms.shape[-1], taps.shape[-1] // 2
    size = 1 << (samples + taps.shape[-1]).bit_length()  # few sizes, since PyTorch plans each one afresh
    spectrum = torch.fft.rfft(waveforms, size) * torch.fft.rfft(taps, size)
    return torch.fft.irfft(spectrum, size)[..., delay : delay + samples]
