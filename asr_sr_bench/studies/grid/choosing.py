"""For each kind of task: the utterances that a model is tested on, and the module that tests it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.languages import ENGLISH, language_code
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import shuffled
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.metrics.text import SCORING
from asr_sr_bench.plugins.fingerprints import code_digest
from asr_sr_bench.session.corpus import require_speakers
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.studies.grid.enrolling import enrolled_subject, threshold_terms
from asr_sr_bench.studies.grid.sampler import Sampler
from asr_sr_bench.studies.grid.spoofed_clips import spoofed_subject
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.catalog import TASKS
from asr_sr_bench.tasks.speaker import SpeakerTask
from asr_sr_bench.tasks.trials import Embeddings, SpoofedTrialsTask, TrialEnrollment, TrialsTask


def choose(sampler: Sampler, loaded: LoadedModel, task: type[Task], aim: Aim) -> Subject:
    """The model with the utterances that this task tests it on. Raises `UserError` for options that do not apply."""
    name, options = task.declared.name, sampler.options
    require(
        options.enrollment.far is None or (issubclass(task, SpeakerTask) and task.rejects),
        f"enrollment.far sets a threshold, and task={name} has none. Use task=sv, task=osi or task=trials.",
    )
    require(
        not options.cut_seconds or task.takes_cuts,
        f"cut_seconds does not apply to task={name}. Use max_seconds, or a manifest with a column end.",
    )
    require(
        options.enrollment.threshold is None or not task.takes_spoofs,
        f"enrollment.threshold is a verifier's. For task={name}, set model.{loaded.name}.threshold.",
    )
    task.check_aim(loaded.model, aim)
    if not (task.takes_spoofs or issubclass(task, TrialsTask)):
        sampler = _without_spoofs(sampler, task)
    if issubclass(task, TrialsTask):
        subject = _of_trials(sampler, loaded, task, aim)
    elif task.takes_spoofs:
        subject = spoofed_subject(sampler, loaded, task.of(loaded.model), aim)
    elif issubclass(task, SpeakerTask) and task.enrolls:
        subject = enrolled_subject(sampler, loaded, task, aim)
    elif issubclass(task, SpeakerTask) and task.tests_trained_speakers:
        subject = _of_trained_speakers(sampler, loaded, task, aim)
    else:
        subject = _labelled(sampler, loaded, task, aim)
    sampler.say_once(*(f"Warning: {caveat}." for caveat in subject.caveats))
    if name not in TASKS:  # a user's task may take its labels from any column, and an utterance's key covers only a few
        columns = [[u.id, u.columns, u.gender, u.session, u.language] for u in sampler.corpus]
        subject.own_code = code_digest(subject.task)
        subject.identity += [subject.own_code, SCORING, digest(columns)]
    return subject


def _without_spoofs(sampler: Sampler, task: type[Task]) -> Sampler:
    """The sampler for a task that has no place for spoofs. A recogniser hears them, and a speaker model does not."""
    name = task.declared.name
    require(
        sampler.options.enrollment.sources != "spoofs",
        f"task={name} has no place for spoofs. Use task=trials for a speaker model, or task=spoof for a detector.",
    )
    genuine = [utterance for utterance in sampler.corpus if not utterance.spoof]
    if not issubclass(task, SpeakerTask) or len(genuine) == len(sampler.corpus):
        return sampler
    sampler.say_once(
        f"task={name} leaves out the corpus's {len(sampler.corpus) - len(genuine)} spoofs; task=trials tries them."
    )
    return replace(sampler, corpus=genuine)


def _plain(sampler: Sampler, loaded: LoadedModel, task: Task, aim: Aim, pool: list[Utterance]) -> Subject:
    utterances, _ = sampler.draw(pool)
    for utterance in utterances:
        label = task.label(utterance)  # refuses a clip that has none
        require(isinstance(label, str), f"The label of {utterance.path} is {label!r}, but has to be a text.")
    module = SystemModule(loaded.model, loaded.own, task)
    return Subject(loaded, type(task), aim, module, utterances, [task.declared.name, task.version])


def _of_trained_speakers(sampler: Sampler, loaded: LoadedModel, task: type[SpeakerTask], aim: Aim) -> Subject:
    corpus = sampler.corpus
    require_speakers(corpus)
    known, pool = task.of(loaded.model), sampler.held_out()
    if {utterance.id for utterance in corpus} & set(loaded.seen.values()):
        pool = [utterance for utterance in pool if utterance.speaker in known.speakers]  # train.py speakers=N
    subject = _plain(sampler, loaded, known, aim, pool)
    for utterance in pool:
        known.label(utterance)  # refuses an imposter, even one whom the limit leaves out
    if not loaded.seen and not any(utterance.split for utterance in corpus):
        subject.caveats = ["the model does not say what it was trained on, so these clips may have trained it"]
    sampler.add_fitting(subject, [u for u in corpus if u.speaker in known.speakers])
    return subject


def _labelled(sampler: Sampler, loaded: LoadedModel, task: type[Task], aim: Aim) -> Subject:
    """The subject of a task whose labels come with the clips, such as their texts."""
    stated = getattr(loaded.model, "settled_params", {}).get("language")
    language = sampler.language or language_code(stated or ENGLISH)
    pool = sampler.held_out()
    spare = _spared(sampler, pool) if sampler.fits else []
    taken = {utterance.id for utterance in spare}
    subject = _plain(sampler, loaded, task.of(loaded.model, language), aim, [u for u in pool if u.id not in taken])
    if task.declared.transcribes:
        spare = [utterance for utterance in spare if utterance.text]
        if wordless := sum(not utterance.text for utterance in subject.utterances):
            sampler.say_once(f"{wordless} clips have no transcript, and are taken to hold no speech.")
    if language != ENGLISH:
        subject.identity.append(language)
        subject.terms["language"] = language
    sampler.add_fitting(subject, spare)
    return subject


def _spared(sampler: Sampler, pool: list[Utterance]) -> list[Utterance]:
    """The utterances of speakers who are not in the pool. If there are none, half of the pool is set aside."""
    tested, seed = {None, *(utterance.speaker for utterance in pool)}, sampler.options.data.seed
    if others := [utterance for utterance in sampler.corpus if utterance.speaker not in tested]:
        return others
    speakers = order_speakers(pool, seed)
    purposes = " and ".join(purpose for purpose, count in sampler.spare.items() if count)
    sampler.say_once(f"Half of the corpus is set aside {purposes}, and the other half is tested.")
    if len(speakers) < 2:
        return shuffled(pool, seed, "fit")[: len(pool) // 2]
    spared = set(speakers[: len(speakers) // 2])
    return [utterance for utterance in pool if utterance.speaker in spared]


def _of_trials(sampler: Sampler, loaded: LoadedModel, task: type[TrialsTask], aim: Aim) -> Subject:
    trials, development, wanted = sampler.trials, sampler.trials.development, sampler.options.enrollment
    embeddings: dict[object, Callable[[], Embeddings]] = {}

    if task is TrialsTask and trials.whole.spoofs.any():
        task = SpoofedTrialsTask

    def embedded(system: System) -> Embeddings:
        return embeddings[system.added]()

    def module(judged: Trials, items: list[Utterance], spare: Sequence[Utterance] = ()) -> SpeakerModule:
        terms = wanted.threshold, wanted.far, wanted.through_defense, aim.seed, wanted.threshold_known
        enrollment = TrialEnrollment(task, judged, items, development, embedded, *terms, spare)
        return SpeakerModule(loaded.speaker_model, loaded.own, enrollment=enrollment)

    items = [trials.judged.item(trial) for trial in trials.chosen]
    identity = [task.declared.name, task.version, trials.identity, *threshold_terms(wanted)]
    subject = Subject(
        loaded, task, aim, module(trials.judged, items, trials.spare), items, identity, caveats=trials.caveats
    )
    subject.trials, subject.embeddings = trials, embeddings
    if trials.whole.spoofs.any():
        subject.terms |= sampler.spoofing.terms(sampler.options)
        subject.filters = sampler.spoofing.to_fit_on(items, trials.spare, sampler.options.data.seed, list)
    subject.enrolled = sorted({str(utterance.speaker) for utterance in trials.utterances})
    if sampler.fits and development is not None:
        spare = list(map(development.item, development.sample(sampler.fits, trials.kinds, sampler.options.data.seed)))
        subject.fitting_module = module(development, spare)
        sampler.add_fitting(subject, spare)
    return subject
