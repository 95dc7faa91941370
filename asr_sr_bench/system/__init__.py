"""A model with its defenses and detectors, as it is attacked and judged."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeVar

import torch
from torch import Tensor, nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import judging
from asr_sr_bench.defenses.base import WAVEFORM
from asr_sr_bench.defenses.bpda import Layer
from asr_sr_bench.defenses.votes import Smooth
from asr_sr_bench.detectors.base import Hearing, InputGuard
from asr_sr_bench.detectors.inspection import Alarm, Inspected, with_estimated_gradient
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import Access, Model, SpeakerModel
from asr_sr_bench.system.chain import DefendedModel, run
from asr_sr_bench.system.chain import Quirks as Quirks
from asr_sr_bench.system.passes import Passes

T = TypeVar("T")


@dataclass(frozen=True)
class System(DefendedModel):
    """What an attack queries, and what judges its audio: a defended model, with its detectors at work.

    Example:
        System(model, added=((Quantize(),),)).ask(audio, task.predict)

    Attributes:
        alarms: one for each of its `guards`. With them its output is `Inspected`. Without them no detector runs, as
            in enrollment, and it gives no verdict.
        passes: how many rows the device takes at once. Copies of the system share it.
    """

    alarms: tuple[Alarm, ...] = ()
    passes: Passes = field(default_factory=Passes, compare=False, repr=False)

    def __post_init__(self) -> None:
        require(self.model.hears or not self.defenses, "stored transcripts were made without it, and cannot change")
        stages = [WAVEFORM, *self.model.stages]
        for defense in self.defenses:
            require(
                defense.stage in stages,
                f'the defense acts at stage "{defense.stage}", but {type(self.model).__name__} has only: '
                + ", ".join(stages),
            )
        for guard in self.guards:
            if reason := guard.unfit(self.model):
                raise UserError(reason)
        require(
            not any(isinstance(defense, InputGuard) for defense in self.own),
            "a detector cannot be trained with a model. Give it to bench.py, among the defenses",
        )
        require(
            len(self.added) == 1 or isinstance(self.model, SpeakerModel),
            "averaged defenses need scores, but a recogniser gives text",
        )
        require(
            self.smoother is None or isinstance(self.model, SpeakerModel),
            "smoothing votes on a speaker's name, but a recogniser gives text",
        )

    @property
    def guards(self) -> tuple[InputGuard, ...]:
        """The detectors among its defenses. Any one of them can refuse a clip."""
        return tuple(defense for chain in self.added for defense in chain if isinstance(defense, InputGuard))

    @property
    def guesses_a_gradient(self) -> bool:
        """Whether a detector passes no gradient, so that attacks get an estimate."""
        return not all(map(self._passes_gradients, self.guards))

    @property
    def smoother(self) -> Smooth | None:
        """The first layer that makes it decide by votes."""
        smoothers = [defense for defense in self.defenses if isinstance(defense, Smooth)]
        return min(smoothers, key=lambda layer: [WAVEFORM, *self.model.stages].index(layer.stage), default=None)

    @property
    def bare(self) -> Self:
        """The model with nothing added."""
        return replace(self, added=((),), alarms=())

    @property
    def unarmed(self) -> Self:
        """With its detectors at rest."""
        return replace(self, alarms=()) if self.alarms else self

    @property
    def rehearsal(self) -> Self:
        """With its detectors at work under arbitrary thresholds. It costs what it will cost, and is only for timing."""
        return replace(self, alarms=(Alarm(0.0),) * len(self.guards)) if self.guards else self

    def check_armed(self) -> None:
        """Refuse to be judged or attacked with detectors at rest, which would pass for detectors that never object."""
        require(self.alarms or not self.guards, "Its detectors have no thresholds yet. Use module.armed(system).")

    @property
    def digital(self) -> Self:
        """With no channel in front, as it is enrolled and calibrated."""
        return replace(self, channel=None) if self.channel else self

    def approximated(self, clean: Batch) -> Self:
        """With the model's approximation for variants of this audio. It must give no verdict."""
        if any(guard.reads_model for guard in self.guards):  # it may have the model hear quite other audio
            return self

        def features(ids: Sequence[str]) -> Batch:
            return run(self.steps[:-1], clean.select([clean.ids.index(name) for name in ids]).trimmed())

        return replace(self, encoder=self.model.approximation(features))

    def __call__(self, audio: Batch) -> Batch:
        output = run(self.steps, audio)
        if not self.alarms:
            return output
        each = zip(self.guards, self.measured(audio, output), self.alarms, strict=True)
        scores = [guard.score(measured, alarm.mean, alarm.deviation) for guard, measured, alarm in each]
        return Inspected.behind(output, scores, self.alarms)

    def measured(self, audio: Batch, output: Batch | None = None) -> list[Tensor]:
        """(batch,) for each detector: what it measures in the audio. `output` is the model's, if that is known."""
        places = [(branch, place) for branch, chain in enumerate(self.added) for place in range(len(chain))]
        known = output if len(self.added) == 1 else None
        return [self._measured(b, p, audio, known) for b, p in places if isinstance(self.added[b][p], InputGuard)]

    def _measured(self, branch: int, place: int, audio: Batch, output: Batch | None) -> Tensor:
        """A detector hears the audio after the channel and the defenses before it, on the same draws as the model."""
        chain, first = self.added[branch], [self.channel] if self.channel else []
        guard = chain[place]
        assert isinstance(guard, InputGuard)
        before = [self._defense_step(d, branch, at) for at, d in enumerate(chain[:place]) if d.stage == WAVEFORM]
        listen = partial(run, self._chain((*chain, *self.own), branch, skipped=place))

        def measure(heard: Batch, known: Batch | None = None) -> Tensor:
            if not guard.reads_model:
                known = heard
            hearing = Hearing(heard, listen(heard) if known is None else known, self.model, listen)
            return guard.measure(hearing).double()

        heard = run([*first, *before], audio)
        measured = measure(heard, output) if self._passes_gradients(guard) else with_estimated_gradient(measure, heard)
        return self._checked(guard, heard.with_values(measured[:, None])).values[:, 0]

    def ask(self, audio: Batch, read: Callable[[Batch], Iterable[T]]) -> list[T]:
        """What `read` makes of its output, one entry a row. These queries are ours, and count for no attack."""
        strict = replace(self, strict=True)
        parts = self.each_pass(lambda chunk, _: list(read(strict(chunk))), audio)
        return [entry for part in parts for entry in part]

    def judging(self, device: torch.device | str) -> AbstractContextManager[None]:
        """Every part in evaluation mode, with no gradients and in true float32."""
        return judging(nn.ModuleList([self.model, *self.defenses]), device)

    def split(self) -> tuple[Layer, Layer]:
        """The part that is the same for every random draw, and the rest."""
        if self.alarms:  # detectors need the audio of each draw
            return partial(run, []), self
        first = next((index for index, step in enumerate(self.steps) if step.randomized), len(self.steps))
        return partial(run, self.steps[:first]), partial(run, self.steps[first:])

    def defend(self, audio: Batch) -> Tensor | None:
        """The waveforms that the added defenses pass on, or None if they pass on none or several."""
        chain = [(place, d) for place, d in enumerate(self.added[0]) if d.stage == WAVEFORM]
        if len(self.added) > 1 or len(chain) == len(self.guards):
            return None
        return run([self._defense_step(defense, 0, place) for place, defense in chain], audio).values

    def rows_per_pass(self, audio: Batch) -> int:
        """How many rows of this width fit the device at once, with gradients if they are switched on."""
        if any(self._quirks(part).padding for part in (self.model, *self.defenses)):
            return 1
        samples = audio.values.shape[1]
        rows = getattr(self.encoder, "rows_per_pass", self.model.rows_per_pass)(samples)
        for guard in self.guards:
            if isinstance(guard, Model):
                rows = min(rows, guard.rows_per_pass(samples))
        return self.passes.rows(audio, rows, len(self.added))

    def each_pass(self, function: Callable[[Batch, int], T], audio: Batch) -> list[T]:
        """Apply `function` to as many rows at a time as fit. If the GPU runs out, take half as many from then on.

        `function` is also told how many copies of its rows fit in one pass, for the draws of a randomized system.
        """
        while True:
            rows = self.rows_per_pass(audio)
            try:
                return [function(chunk, rows // len(chunk)) for chunk in audio.chunks(rows)]
            except torch.OutOfMemoryError:
                tried = rows if self.randomized else min(rows, len(audio))
                if tried == 1:
                    raise
                self.passes.ran_out(audio, tried)

    def in_passes(self, function: Callable[[Batch, int], Sequence[Tensor]], audio: Batch) -> list[Tensor]:
        """As `each_pass`, with the results joined."""
        parts = self.each_pass(function, audio)
        return [torch.cat(column) if len(column) > 1 else column[0] for column in zip(*parts, strict=True)]

    def _passes_gradients(self, guard: InputGuard) -> bool:
        return guard.access == Access.GRADIENTS and not self._quirks(guard).no_gradient
