"""The values along a grid's axes, built and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.channels.base import Chain, Pool
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.errors import require
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.studies.test_sets import TestSet
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim


@dataclass(frozen=True)
class Attacker:
    spec: Spec
    attack: Attack
    mark: str | None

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


@dataclass(frozen=True)
class Defended:
    """A system, with what the probes found in the bare one's parts and in the added ones."""

    mix: Combination
    installer: InstallDefenses
    system: System
    bare: list[Vetted]
    added: list[Vetted]

    @property
    def bare_marks(self) -> list[str]:
        return [part.mark for part in self.bare if part.mark]

    @property
    def added_marks(self) -> list[str]:
        return [part.mark for part in self.added if part.mark]

    @property
    def marks(self) -> list[str]:
        return self.bare_marks + self.added_marks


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
        """Ask only once its channels have met the speakers."""
        parts = zip(self.mix.specs, self.chain.channels, strict=True)
        return [[spec.identity, spec.source_mark, channel.fingerprint()] for spec, channel in parts]

    def heard_key(self, aim: Aim) -> str:
        return digest(self.identity, aim.seed)

    def lacks(self, pool: Pool) -> str | None:
        return next(filter(None, (channel.lacks(pool) for channel in self.chain.channels)), None)


@dataclass(frozen=True, eq=False)
class Subject:
    """A model with its task, under one seed."""

    test_set: TestSet
    aim: Aim
    bare: Defended

    @property
    def identity(self) -> list[Any]:
        return [self.test_set.loaded.identity, self.test_set.identity, self.bare.marks]


@dataclass(frozen=True)
class Route:
    """The way from an attack to the system that judges it.

    Attributes:
        surrogates: in transfer mode, what it is crafted on.
        control: it was not asked for.
    """

    attacker: Attacker
    aim: Aim
    mode: str
    line: Line | None = None
    surrogates: Sequence[Subject] = ()
    control: bool = False
