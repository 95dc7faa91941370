"""Where audio is crafted, which channel it crosses, and on what terms it is judged."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Protocol, Self

import torch
from torch import Tensor

from asr_sr_bench.attacks.base import Attack, NoAttack
from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Chain, Draw, Pool
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.measures import Measure
from asr_sr_bench.models.base import Access
from asr_sr_bench.pipeline.voting import Certifying
from asr_sr_bench.system import System
from asr_sr_bench.system.chain import Step
from asr_sr_bench.tasks.base import Aim, Task


@dataclass(frozen=True)
class Examples:
    """Utterances with their audio, row for row."""

    utterances: tuple[Utterance, ...]
    audio: Batch

    def select(self, rows: Sequence[int]) -> Self:
        return type(self)(tuple(self.utterances[row] for row in rows), self.audio.select(rows).trimmed())

    def without(self, done: Mapping[str, object]) -> Self | None:
        """Those whose ids are not in `done`, or None if there are none."""
        rows = [row for row, name in enumerate(self.audio.ids) if name not in done]
        return self.select(rows) if rows else None

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return replace(self, audio=self.audio.to(device, non_blocking))


Mode = Literal["non_adaptive", "adaptive", "transfer"]


class Tested(Protocol):
    """A model with its task."""

    @property
    def system(self) -> System: ...

    def armed(self, system: System) -> System: ...

    def task_for(self, system: System) -> Task: ...


@dataclass(frozen=True)
class Scenario:
    """An attack, the system that it is crafted on, the channel that its audio crosses, and the terms of judging it.

    Attributes:
        mode: the attack knows the bare system alone; or its defenses and the channel too; or the channel too.
        draws: evaluations of a randomized system. They are independent of any that the attacker sees.
        channel_draws: how many times each clip crosses the channel, such as in how many rooms.
        crafted_on: other models, which the attack sees in place of the one that judges it.
        certifying: the terms on which each clean clip's decision is to be proved, if it is.
        measures: a user's own, beside the task's.
        approximate: whether the search takes its gradients from the model's approximation. No verdict does.
        timed: the ids of the clips on whose clean audio a recogniser is timed.
    """

    attack: Attack = field(default_factory=NoAttack)
    mode: Mode = "adaptive"
    aim: Aim = field(default_factory=Aim)
    max_queries: int | None = None
    draws: int = 10
    channel: Chain | None = None
    channel_draws: int = 1
    crafted_on: Sequence[Tested] = ()
    certifying: Certifying | None = None
    measures: Sequence[Measure] = ()
    approximate: bool = False
    timed: frozenset[str] = frozenset()

    @property
    def attacks(self) -> bool:
        return not isinstance(self.attack, NoAttack)

    @property
    def exposes(self) -> bool:
        """Whether it asks what a channel alone does."""
        return self.channel is not None and not self.attacks

    @property
    def removes_speech(self) -> bool:
        return self.channel is not None and self.channel.removes_speech

    def checks_itself(self, cheap_verdicts: bool) -> bool:
        """Whether the crafted audio gets the self-checks. Costly verdicts are spent only where there was a search."""
        is_free = cheap_verdicts or not self.attacks  # audio that nothing has changed needs no query
        return is_free or bool(self.attack.looks or self.crafted_on)

    def attacked(self, system: System, clean: Batch | None = None) -> System:
        """What the attack sees of the system that it is crafted on."""
        system = system if self.mode == "adaptive" else system.bare
        if self.channel is None or self.mode == "non_adaptive" or not self.attacks:
            return system
        draw = Draw("craft", clean=_by_id(clean))
        return replace(system, channel=Step(partial(self.channel, draw=draw), self.channel.randomized))

    def seen_of(self, tested: Tested, clean: Batch | None = None) -> tuple[System, Task]:
        """The system that the attack is crafted on, with its detectors at work, and that system's task."""
        seen = self.attacked(tested.system, clean)
        return tested.armed(seen), tested.task_for(seen.digital)

    def heard(self, audio: Batch, number: int = 0, clean: Batch | None = None, pool: Pool = "judge") -> Batch:
        """After one draw of the channel, which is the same for every system and attack."""
        if self.channel is None:
            return audio
        with torch.no_grad():
            heard = self.channel(self._for_channel(audio), Draw(pool, number, _by_id(clean)))
        return replace(audio.with_values(heard.values, heard.lengths), crossed=self.crossing(number))

    def heard_along(self, tape: Tape, name: str, number: int = 0) -> Tape:
        """As `heard`, for the long recording of this id."""
        if self.channel is None:
            return tape
        with torch.no_grad():
            return self.channel.along(tape, self._for_channel(Batch.of([torch.zeros(1)], [name])), Draw(number=number))

    def crossing(self, number: int) -> Hashable:
        """What tells this draw of its channel from any other in the run."""
        return self.channel, self.aim.seed, number

    def sites(self, audio: Batch, number: int) -> list[str | None]:
        if self.channel is None:
            return [None] * len(audio)
        return self.channel.sites(self._for_channel(audio), Draw(number=number))

    def _for_channel(self, audio: Batch) -> Batch:
        return audio.reseeded(self.aim.seed, "channel")


def _by_id(audio: Batch | None) -> dict[str, Tensor]:
    return {} if audio is None else dict(zip(audio.ids, audio.rows(), strict=True))


def refusal(
    attack: Attack, system: System, has_margin: bool, targeted: bool, max_queries: int | None = None
) -> str | None:
    """Why the attack cannot run on this system, if it cannot."""
    if not system.model.hears and not isinstance(attack, NoAttack):
        return "stored transcripts cannot be attacked, since nobody transcribed the attack's audio; set attacks=none"
    if attack.access > system.access:
        needed, given = attack.access.name.lower(), system.access.name.lower()
        others = "kenansville"
        if system.access == Access.SCORES:
            others = ("fakebob, siren, " if has_margin else "") + "kenansville, or pgd with attack.pgd.gradient=nes"
        return f"the attack needs {needed}, but the model gives only {given}; use {others}"
    if attack.needs_margin and not has_margin:
        return "the attack needs a margin between scores, but a recogniser has only its own loss"
    if attack.needs_target and not targeted:
        return "the attack needs a target: set targeted=true and target="
    least = attack.least_queries(attack.eot_draws if system.randomized else 1)
    if max_queries is not None and max_queries < least:
        return f"taking one step and seeing its result needs {least} queries here, but max_queries is {max_queries}"
    return None
