"""Who enrolls, who sets the threshold, and who is tested as a true speaker or as a stranger."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.claims import as_trials
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.roles import Roles, assign_roles
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.options.groups import EnrollmentOptions
from asr_sr_bench.session.corpus import require_speakers
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.grid.sampler import Sampler
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.studies.grid.trial_sets import too_few_for
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.speaker import SpeakerTask


def threshold_terms(wanted: EnrollmentOptions) -> list[Any]:
    """What the options of the threshold add to a task's identity."""
    return [wanted.threshold, wanted.far, wanted.threshold_known]


def enrolled_subject(sampler: Sampler, loaded: LoadedModel, task: type[SpeakerTask], aim: Aim) -> Subject:
    require_speakers(sampler.corpus)
    wanted = sampler.options.enrollment
    in_play, testable, caveats = _in_play(sampler)
    roles = _deal_roles(sampler, task, in_play)
    screens = [Screen.of(roles.enroll, "enrolled a speaker")]
    if task.rejects and wanted.threshold is None:
        roles = _calibrating_on_new_audio(sampler, roles)
        screens.append(Screen.of(roles.calibrate, "set the threshold"))
    enrolled, strangers = tuple(wanted.names) or roles.enrolled, roles.imposters
    if task.has_claims and not strangers:  # the enrolled speakers are each other's imposters
        strangers = tuple(name for name in roles.enrolled if set(enrolled) - {name})

    def pools(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
        """Those that are tested as their own speaker's, and those that are to be rejected."""
        own = [u for u in utterances if u.speaker in enrolled and wanted.sources != "imposters"]
        return own, [u for u in utterances if u.speaker in strangers and wanted.sources != "enrolled"]

    def items(own: list[Utterance], others: list[Utterance]) -> list[Utterance]:
        """Sorted by id. In verification, each carries a claim."""
        if task.has_claims:
            return as_trials(own, others, enrolled, sampler.options.data.seed)
        return sorted(own + others, key=lambda utterance: utterance.id)

    pool = roles.test if wanted.threshold is None else roles.test + roles.calibrate
    tested = items(*sampler.draw(*pools([u for u in pool if u.id in testable]), screens))
    spare = items(*pools(roles.calibrate))
    names = ", ".join(enrolled)
    sampler.say_once(f"{loaded.name}: {len(enrolled)} enrolled ({names}), {len(roles.imposters)} imposters.")
    terms = wanted.threshold, wanted.through_defense, aim.seed, wanted.threshold_known
    enrollment = Enrollment(task, roles, *terms, items=tested + spare, far=wanted.far)
    module = SpeakerModule(loaded.speaker_model, loaded.own, enrollment=enrollment)
    # Enrolling now, on the CPU, refuses a clip without speech before any work starts.
    enrollment.templates(module.system)
    # Under a given threshold, `calibrate` still supplies the audio with which an attacker looks for it.
    used = [[item_key(u) for u in part] for part in (roles.enroll, roles.calibrate if task.rejects else [])]
    identity = [task.declared.name, task.version, roles.enrolled, digest(used), *threshold_terms(wanted)]
    caveats += _shortfalls(task, enrolled, roles, wanted)
    subject = Subject(loaded, task, aim, module, tested, identity, enrolled=enrolled, caveats=caveats)
    sampler.add_fitting(subject, spare)
    return subject


def _in_play(sampler: Sampler) -> tuple[list[Utterance], set[str], list[str]]:
    """The utterances that may take a role, the ids of those that may be tested, and any caveat."""
    if any(utterance.role not in (None, "background") for utterance in sampler.corpus):
        in_play = [u for u in sampler.corpus if u.role or not u.split]
        return in_play, {u.id for u in in_play if u.split in (None, "test")}, []
    corpus, testable, caveats = sampler.divided(), sampler.held_out(), []
    if not testable:
        caveats.append("the corpus marks no test split, so its training and validation utterances are tested")
        testable = corpus
    speakers = {utterance.speaker for utterance in testable}
    return [u for u in corpus if u.speaker in speakers or u.role], {u.id for u in testable}, caveats


def _deal_roles(sampler: Sampler, task: type[SpeakerTask], in_play: list[Utterance]) -> Roles:
    wanted, background, checker = sampler.options.enrollment, sampler.background, sampler.checker
    require(
        not task.rejects or wanted.calibration_share or wanted.threshold is not None,
        "With no calibration share, give a threshold: enrollment.threshold=.",
    )
    require(
        task.rejects or wanted.sources != "imposters",
        f"task={task.declared.name} has no imposters. Use task=osi or task=sv, or enrollment.sources=enrolled.",
    )
    candidates = [u for u in in_play if u.speaker not in background or u.role not in (None, "background")]
    # Roles go by lengths, which headers tell. Only the files that enroll or calibrate are decoded here, and the
    # roles are dealt again without any that turn out to be bad.
    while True:
        measured = checker.measure(candidates)
        checker.finish()
        roles = assign_roles(
            measured,
            task=task,
            background=background,
            seed=sampler.options.data.seed,
            speakers=wanted.speakers,
            names=wanted.names,
            utterances_each=wanted.utterances,
            sessions=wanted.sessions,
            calibration_share=wanted.calibration_share,
        )
        calibrate = roles.calibrate if task.rejects else []
        used = {utterance.id: utterance for utterance in checker.check([*roles.enroll, *calibrate])}
        checker.finish()
        if len(used) == len(roles.enroll) + len(calibrate):
            enroll, calibrate = ([used.get(u.id, u) for u in own] for own in (roles.enroll, roles.calibrate))
            return replace(roles, enroll=enroll, calibrate=calibrate)


def _calibrating_on_new_audio(sampler: Sampler, roles: Roles) -> Roles:
    """A copy of an enrollment or training clip scores too well, which would raise the threshold and cut the EER."""
    screens = [*sampler.training_screens(), Screen.of(roles.enroll, "enrolled a speaker")]
    kept = admitted(roles.calibrate, screens)
    if len(kept) < len(roles.calibrate):
        sampler.say_once(*(f"In calibration: {note}" for screen in screens for note in screen.notes()))
    return replace(roles, calibrate=kept)


def _shortfalls(task: type[SpeakerTask], enrolled: Sequence[str], roles: Roles, wanted: EnrollmentOptions) -> list[str]:
    """What the corpus could not give, which makes the figures mean less."""
    found = []
    same = [name for name in roles.same_session if name in enrolled]
    if wanted.sessions == "across" and same:
        found.append(
            f"{len(same)} of the {len(enrolled)} enrolled speakers are tested on the session that they enrolled "
            "from, for want of another"
        )
    non_targets = sum(utterance.speaker not in roles.enrolled for utterance in roles.calibrate)
    if task.has_claims:  # every utterance is tried against every enrolled speaker
        non_targets += len(roles.calibrate) * (len(roles.enrolled) - 1)
    return found + too_few_for(wanted.far, non_targets)
