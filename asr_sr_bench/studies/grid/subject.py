"""A model as a grid tests it."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from asr_sr_bench.attacks.filters import FilterAttack
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.grid.spoofs import Groups
from asr_sr_bench.studies.grid.trial_sets import TrialSet
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.trials import Embeddings

_DURATION_EDGES = (2, 4, 8, 16)
_DURATIONS = ("00-02 s", "02-04 s", "04-08 s", "08-16 s", "16 s or more")
_LONGEST_VALUE = 200


@dataclass(eq=False)
class Subject:
    """One model with its task, under one seed, and the utterances that it is tested on.

    Attributes:
        identity: all about the task that can change a result, the test utterances aside.
        terms: what cells record of that among their parameters.
        enrolled: the speakers whom a babble must not hold.
        caveats: what makes its figures mean less, each as a clause.
        own_code: the fingerprint of a user's own task.
        vetted: what the probes found in the model, and in the defenses that it was trained with.
        fitting, fitting_module, fitting_note: the utterances on which an attack may fit one waveform for all, the
            module whose task labels them, and whose they are.
        filters: for each attack that fits filters, the spoofs that it fits each on.
        embeddings: for a trial list, where the plan puts those of each system's clean audio, by its added defenses.
    """

    loaded: LoadedModel
    task: type[Task]
    aim: Aim
    module: SystemModule
    utterances: list[Utterance]
    identity: list[Any]
    terms: dict[str, Any] = field(default_factory=dict)
    enrolled: Sequence[str] = ()
    caveats: Sequence[str] = ()
    own_code: str | None = None
    vetted: Sequence[Vetted] = ()
    fitting: Sequence[Utterance] = ()
    fitting_module: SystemModule | None = None
    fitting_note: str = ""
    filters: Mapping[FilterAttack, Groups] = field(default_factory=dict)
    trials: TrialSet | None = None
    embeddings: dict[object, Callable[[], Embeddings]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.loaded.name

    @property
    def speakers(self) -> Sequence[str]:
        """The speakers whom the system can name."""
        return self.enrolled or self.loaded.speakers

    @property
    def meets_spoofs(self) -> bool:
        """Whether its task tells spoofs from genuine speech."""
        return self.task.takes_spoofs or self.trials is not None

    @property
    def whole_identity(self) -> list[Any]:
        """The identities of the model and of the task, with the marks of a user's own parts."""
        return [self.loaded.identity, self.identity, marks_of(self.vetted)]

    @property
    def defended_terms(self) -> dict[str, Any]:
        """The options that change a result only where a defense is added."""
        enrollment = getattr(self.module, "enrollment", None)
        return {"enrollment.through_defense": enrollment.through_defense} if enrollment else {}

    @cached_property
    def items(self) -> dict[str, str]:
        return {item_key(utterance): utterance.source for utterance in self.utterances}

    @cached_property
    def about(self) -> dict[str, dict[str, str]]:
        return {item_key(utterance): _about(utterance) for utterance in self.utterances}


def marks_of(parts: Sequence[Vetted]) -> list[str]:
    """What the user's own parts among these add to a key."""
    return [part.mark for part in parts if part.mark]


def _about(utterance: Utterance) -> dict[str, str]:
    known = {name: getattr(utterance, name) for name in ("speaker", "gender", "session", "language")}
    known["duration"] = _DURATIONS[bisect_right(_DURATION_EDGES, utterance.samples / SAMPLE_RATE)]
    known["claimed_speaker"] = utterance.claim and utterance.claim.speaker
    own = {name: value for name, value in known.items() if value}
    return {name: value[:_LONGEST_VALUE] for name, value in utterance.columns if name.casefold() not in own} | own
