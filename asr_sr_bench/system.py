"""A model with its defenses: one chain of layers from the waveform to the model's output."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, Self, TypeVar

import torch
from torch import Tensor, nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import judging
from asr_sr_bench.defenses.base import WAVEFORM, Defense, Gradient
from asr_sr_bench.defenses.bpda import Layer, approximate
from asr_sr_bench.defenses.votes import Smooth
from asr_sr_bench.detectors.base import Guard, Hearing
from asr_sr_bench.detectors.inspection import Alarm, Inspected, with_estimated_gradient
from asr_sr_bench.errors import NoAnswer, NotFinite, UserError, require
from asr_sr_bench.models.base import Access, Model, SpeakerModel

Surrogate = Literal["declared", "identity", "features"]
"""BPDA's backward pass: what each defense declares, or one kind for every defense that has no gradient."""

GPU_PASS_FACTOR = 16
T = TypeVar("T")


@dataclass(frozen=True)
class Quirks:
    """Where a user's model or defense differs from what it declares. The system works round each.

    Attributes:
        padding: its output depends on padding or batch-mates, so every clip is run alone.
        random: it is taken as randomized.
        no_gradient: a model is taken to give scores only, and a defense to need BPDA with the identity.
    """

    padding: bool = False
    random: bool = False
    no_gradient: bool = False


@dataclass(frozen=True)
class Step:
    layer: Layer
    randomized: bool = False


@dataclass(frozen=True)
class Shortage:
    """A pass that ran out of memory, and the most rows that any pass at least as costly gets from then on."""

    samples: int
    gradients: bool
    rows: int

    def applies_to(self, audio: Batch) -> bool:
        return audio.values.shape[1] >= self.samples and (torch.is_grad_enabled() or not self.gradients)


def run(steps: Sequence[Step], batch: Batch) -> Batch:
    for step in steps:
        batch = step.layer(batch)
    return batch


@dataclass(frozen=True)
class System:
    """What an attack queries, and what judges its audio.

    Attributes:
        own: the defenses that the model was trained with. They are part of it, and always on.
        added: the defenses under test, applied by stage and then in order, ahead of the model's own.
            Several chains are each run alone, and their scores averaged.
        quirks: of the parts that have any.
        channel: what the audio crosses first, in the view of an attacker who adapts to it.
        strict: whether an output that is not finite raises `NotFinite`. Looking stalls a GPU, so only verdicts do.
        shortages: the passes that ran out of memory. Copies of the system share the list.
        encoder: what runs in place of the model's `encode`.
        alarms: one for each of its `guards`. With them its output is `Inspected`. Without them no detector runs, as
            in enrollment, and it gives no verdict.
    """

    model: Model
    own: tuple[Defense, ...] = ()
    added: tuple[tuple[Defense, ...], ...] = ((),)
    surrogate: Surrogate = "declared"
    quirks: Mapping[nn.Module, Quirks] = field(default_factory=dict)
    strict: bool = False
    channel: Step | None = None
    shortages: list[Shortage] = field(default_factory=list, compare=False, repr=False)
    encoder: Layer | None = None
    alarms: tuple[Alarm, ...] = ()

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
            not any(isinstance(defense, Guard) for defense in self.own),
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
    def defenses(self) -> tuple[Defense, ...]:
        return tuple(defense for chain in (*self.added, self.own) for defense in chain)

    @property
    def guards(self) -> tuple[Guard, ...]:
        """The detectors among its defenses. Any one of them can refuse a clip."""
        return tuple(defense for chain in self.added for defense in chain if isinstance(defense, Guard))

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
    def access(self) -> Access:
        return min(self.model.access, Access.SCORES) if self._quirks(self.model).no_gradient else self.model.access

    @property
    def randomized(self) -> bool:
        return any(step.randomized for step in self.steps)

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

    @property
    def surrogates(self) -> tuple[Surrogate, ...]:
        """The kinds of BPDA that differ on this system, the declared one first."""
        kinds = {self._gradient(d) for d in self.defenses if d.stage == WAVEFORM} - {Gradient.EXACT}
        if not kinds or not self.model.stages:
            return ("declared",)
        return ("features", "identity") if Gradient.FEATURES in kinds else ("identity", "features")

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
        return [self._measured(b, p, audio, known) for b, p in places if isinstance(self.added[b][p], Guard)]

    def _measured(self, branch: int, place: int, audio: Batch, output: Batch | None) -> Tensor:
        """A detector hears the audio after the channel and the defenses before it, on the same draws as the model."""
        chain, first = self.added[branch], [self.channel] if self.channel else []
        guard = chain[place]
        assert isinstance(guard, Guard)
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
        samples, factor = audio.values.shape[1], 1 if audio.values.is_cpu else GPU_PASS_FACTOR
        rows = self.model.rows_per_pass(samples) * factor
        for detector in self.guards:
            if isinstance(detector, Model):
                rows = min(rows, detector.rows_per_pass(samples) * factor)
        limits = [shortage.rows for shortage in self.shortages if shortage.applies_to(audio)]
        return max(1, min([rows // len(self.added), *limits]))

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
                self.shortages.append(Shortage(audio.values.shape[1], torch.is_grad_enabled(), tried // 2))

    def in_passes(self, function: Callable[[Batch, int], Sequence[Tensor]], audio: Batch) -> list[Tensor]:
        """As `each_pass`, with the results joined."""
        parts = self.each_pass(function, audio)
        return [torch.cat(column) if len(column) > 1 else column[0] for column in zip(*parts, strict=True)]

    @cached_property
    def steps(self) -> list[Step]:
        chains = [self._chain((*added, *self.own), branch) for branch, added in enumerate(self.added)]
        first = [self.channel] if self.channel else []
        if len(chains) == 1:
            return first + chains[0]
        randomized = any(step.randomized for chain in chains for step in chain)
        return [*first, Step(partial(_side_by_side, chains), randomized)]

    def _chain(self, defenses: Sequence[Defense], branch: int, skipped: int = 0) -> list[Step]:
        """The steps from the waveform to the output, without the waveform defenses among the first `skipped`."""

        def at(stage: str, first: int = 0) -> list[tuple[Defense, Step]]:
            placed = list(enumerate(defenses))[first:]
            return [(d, self._defense_step(d, branch, place)) for place, d in placed if d.stage == stage]

        waveform = at(WAVEFORM, skipped)
        randomized = self.model.randomized or self._quirks(self.model).random
        steps = [step for _, step in waveform]
        for index, (name, stage) in enumerate(self.model.stages.items()):
            steps.append(Step(stage, randomized and index == 0))
            if index == 0 and self._spans_features([defense for defense, _ in waveform]):
                smooth = [step for defense, step in waveform if self._gradient(defense) is Gradient.EXACT] + steps[-1:]
                layer = partial(approximate, partial(run, steps), partial(run, smooth))
                steps = [Step(layer, any(step.randomized for step in steps))]
            steps.extend(step for _, step in at(name))
        return [*steps, Step(self._encode, randomized and not self.model.stages)]

    def _encode(self, features: Batch) -> Batch:
        return self._checked(self.model, (self.encoder or self.model.encode)(features))

    def _spans_features(self, defenses: Sequence[Defense]) -> bool:
        kinds = set(map(self._gradient, defenses))
        if self.surrogate == "declared":
            return Gradient.FEATURES in kinds
        return self.surrogate == "features" and bool(kinds - {Gradient.EXACT})

    def _defense_step(self, defense: Defense, branch: int, place: int) -> Step:
        randomized = defense.randomized or self._quirks(defense).random
        exact = self._gradient(defense) is Gradient.EXACT
        if isinstance(defense, Guard):
            return Step(partial(run, []), randomized)

        def layer(batch: Batch) -> Batch:
            # The place is in the seed so that the two halves of `at+at` draw different noise.
            own = batch.reseeded("defense", branch, place) if randomized else batch
            output = defense(own) if exact else approximate(defense, Batch.masked, own)
            return self._checked(defense, replace(output, seeds=batch.seeds))

        return Step(layer, randomized)

    def _quirks(self, part: nn.Module) -> Quirks:
        return self.quirks.get(part, Quirks())

    def _gradient(self, defense: Defense) -> Gradient:
        if isinstance(defense, Guard):  # the audio passes it unchanged
            return Gradient.EXACT
        return Gradient.IDENTITY if self._quirks(defense).no_gradient else defense.gradient

    def _passes_gradients(self, guard: Guard) -> bool:
        return guard.access == Access.GRADIENTS and not self._quirks(guard).no_gradient

    def _checked(self, part: nn.Module, output: Batch) -> Batch:
        if self.strict and not output.finite.all():
            name = output.ids[output.finite.tolist().index(False)]
            raise NotFinite(f"{type(part).__name__} gave NaN or an infinity on {name}")
        return output


def _side_by_side(chains: Sequence[Sequence[Step]], audio: Batch) -> Batch:
    """One embedding a chain, as (batch, chains, dimensions); the task averages their scores."""
    outputs = [run(chain, audio) for chain in chains]
    return outputs[0].with_values(torch.cat([o.values for o in outputs], dim=1), outputs[0].lengths * len(chains))


def isolating_errors(work: Callable[[Sequence[int]], list[T]], rows: Sequence[int]) -> list[T | NoAnswer]:
    """`work` on these rows or, if the system gives no answer, on each alone, so that its mates keep theirs."""
    try:
        return list(work(rows))
    except NoAnswer as error:
        if len(rows) == 1:
            return [error]
    return [found for row in rows for found in isolating_errors(work, [row])]
