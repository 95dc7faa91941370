"""Who enrolls, who sets the threshold, and who is tested as a true speaker or as a stranger."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.claims import as_trials
from asr_sr_bench.data.roles import Roles, assign_roles
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.options.schema import EnrollmentOptions
from asr_sr_bench.options.specs import TestSetSpec
from asr_sr_bench.tasks.speaker import SpeakerTask

ERRORS_TO_TRUST = 30


def deal_roles(
    spec: TestSetSpec, task: type[SpeakerTask], in_play: list[Utterance], background: Collection[str], checker: Checker
) -> Roles:
    """`background` is the speakers who trained a model."""
    wanted = spec.enrollment
    require(
        not task.rejects or wanted.calibration_share or wanted.threshold is not None,
        "With no calibration share, give a threshold: enrollment.threshold=.",
    )
    require(
        task.rejects or wanted.sources != "imposters",
        "csi_e is a closed-set task and has no imposters. Use task=osi or task=sv, or enrollment.sources=enrolled.",
    )
    candidates = [u for u in in_play if u.speaker not in background or u.role not in (None, "background")]
    assign = partial(
        assign_roles,
        task=task,
        background=background,
        seed=spec.data.seed,
        speakers=wanted.speakers,
        names=wanted.names,
        utterances_each=wanted.utterances,
        sessions=wanted.sessions,
        calibration_share=wanted.calibration_share,
    )
    # Roles go by lengths, which headers tell. Only the files that enroll or calibrate are decoded here, and the
    # roles are dealt again without any that turn out to be bad.
    while True:
        measured = checker.measure(candidates)
        checker.finish()
        roles = assign(measured)
        calibrate = roles.calibrate if task.rejects else []
        used = {utterance.id: utterance for utterance in checker.check([*roles.enroll, *calibrate])}
        checker.finish()
        if len(used) == len(roles.enroll) + len(calibrate):
            enroll, calibrate = ([used.get(u.id, u) for u in own] for own in (roles.enroll, roles.calibrate))
            return replace(roles, enroll=enroll, calibrate=calibrate)


@dataclass(frozen=True)
class Cast:
    """Whose utterances are tested in an enrolled task.

    Attributes:
        enrolled: the speakers whom the system is to recognise.
        own, strangers: the speakers who are tested as themselves, and as somebody who is to be rejected.
    """

    task: type[SpeakerTask]
    enrolled: Sequence[str]
    own: Collection[str]
    strangers: Collection[str]

    @classmethod
    def of(cls, task: type[SpeakerTask], roles: Roles, wanted: EnrollmentOptions) -> Self:
        enrolled, strangers = tuple(wanted.names) or roles.enrolled, roles.imposters
        if task.has_claims and not strangers:  # the enrolled speakers are each other's imposters
            strangers = tuple(name for name in roles.enrolled if set(enrolled) - {name})
        return cls(
            task,
            enrolled,
            own=() if wanted.sources == "imposters" else enrolled,
            strangers=() if wanted.sources == "enrolled" else strangers,
        )

    def pools(self, utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
        """The utterances of `own`, and those of `strangers`."""
        return [u for u in utterances if u.speaker in self.own], [u for u in utterances if u.speaker in self.strangers]

    def items(self, own: Sequence[Utterance], strangers: Sequence[Utterance], seed: int) -> list[Utterance]:
        """What is tested of the two pools, sorted by id. In verification, each item carries a claim."""
        if self.task.has_claims:
            return as_trials(own, strangers, self.enrolled, seed)
        return sorted([*own, *strangers], key=lambda utterance: utterance.id)


def caveats(cast: Cast, roles: Roles, wanted: EnrollmentOptions) -> list[str]:
    """What the corpus could not give, which makes the figures mean less."""
    found = []
    same = [name for name in roles.same_session if name in cast.enrolled]
    if wanted.sessions == "across" and same:
        found.append(
            f"{len(same)} of the {len(cast.enrolled)} enrolled speakers are tested on the session that they enrolled "
            "from, for want of another"
        )
    non_targets = sum(utterance.speaker not in roles.enrolled for utterance in roles.calibrate)
    if cast.task.has_claims:  # every utterance is tried against every enrolled speaker
        non_targets += len(roles.calibrate) * (len(roles.enrolled) - 1)
    return found + too_few_for(wanted.far, non_targets)


def too_few_for(far: float | None, non_targets: int) -> list[str]:
    """The caveat of a threshold that is set for a FAR on too few non-targets, if it is."""
    if far is None or non_targets >= ERRORS_TO_TRUST / far:
        return []
    return [f"a FAR of {far:g} needs {ERRORS_TO_TRUST / far:.0f} non-targets to set it, and has {non_targets}"]
