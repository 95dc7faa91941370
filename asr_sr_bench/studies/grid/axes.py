"""The values along a grid's axes, built and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.attacks.spoofers import Spoofer
from asr_sr_bench.channels.base import Chain, Pool
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.measures.refusals import REFUSED
from asr_sr_bench.models.base import fingerprint
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.pipeline.refusals import clips_wanted
from asr_sr_bench.plugins.components import Spec, specs
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim


@dataclass(frozen=True)
class Attacker:
    """One entry of `attacks=`. `mark` is what its code or its recorded waveform adds to a key."""

    spec: Spec
    attack: Attack
    mark: str | None
    makes_spoofs: bool = False

    @classmethod
    def of(cls, spec: Spec) -> Self:
        attack = spec.build()
        require(
            isinstance(attack, Attack),
            f"{spec.type} is not an attack on recordings. A test generator needs texts=FILE in place of data.root; "
            "a class of your own must subclass asr_sr_bench.attacks.base.Attack.",
        )
        replayed = attack.fingerprint() if isinstance(attack, Fitted) else None
        return cls(spec, attack, digest(spec.source_mark, replayed) if replayed else spec.source_mark)

    @property
    def fits(self) -> int:
        """On how many utterances it fits its waveform."""
        return self.attack.fit_utterances if isinstance(self.attack, Fitted) and self.attack.needs_fitting else 0


def attackers_of(attacks: Sequence[Spec]) -> list[Attacker]:
    """The built attacks. Those that make spoofs change no audio in a cell, so one entry stands for them all."""
    attackers = list(map(Attacker.of, attacks))
    names = dict.fromkeys(each.spec.name for each in attackers if isinstance(each.attack, Spoofer))
    if not names:
        return attackers
    stand_in = Attacker.of(replace(specs("attack", "none")[0], name="+".join(names)))
    return [replace(stand_in, makes_spoofs=True), *(each for each in attackers if each.spec.name not in names)]


@dataclass(frozen=True, eq=False)
class Defended:
    """One entry of `defenses=` in front of one model, with what the probes found in its layers.

    Attributes:
        development: the clean utterances that set its detectors.
    """

    mix: Combination
    system: System
    vetted: list[Vetted]
    development: Sequence[Utterance] = ()

    def measures(self, own: Sequence[Measure]) -> Sequence[Measure]:
        """What its cells count beside their task's measures: the user's `own`, and a detector's refusals."""
        return [*own, REFUSED] if self.system.guards else own

    @cached_property
    def guard_terms(self) -> list[str]:
        """What its detectors add to a key: their weights, and the audio that sets them."""
        if not self.system.guards:
            return []
        return [digest(list(map(fingerprint, self.system.guards)), list(map(item_key, self.development)))]

    @property
    def guard_note(self) -> str:
        if not clips_wanted(self.system.guards):
            return ""
        return f"the detector was set on {len(self.development)} clean clips that are not tested"


@dataclass(frozen=True)
class Line:
    """One entry of `channels=` other than none."""

    mix: Combination
    chain: Chain

    @classmethod
    def of(cls, mix: Combination) -> Self | None:
        chain = mix.build_channel()
        return cls(mix, chain) if chain else None

    @cached_property
    def identity(self) -> list[Any]:
        """All that can change its audio. That is settled only once its channels have met the speakers."""
        parts = zip(self.mix.specs, self.chain.channels, strict=True)
        return [[spec.identity, spec.source_mark, channel.fingerprint()] for spec, channel in parts]

    def folder(self, aim: Aim) -> str:
        """The folder for what it makes of clean audio, which is the same for every system."""
        return f"{self.mix.name}-{digest(self.identity, aim.seed)}"

    def lacks(self, pool: Pool) -> str | None:
        return next(filter(None, (channel.lacks(pool) for channel in self.chain.channels)), None)
