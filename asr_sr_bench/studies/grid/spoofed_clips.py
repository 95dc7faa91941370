"""For a task that tells clips from their spoofs: the clips that set its threshold, and those that are tested."""

from collections.abc import Sequence
from dataclasses import replace

from asr_sr_bench.data.copies import Screen
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import by_speaker, shuffled
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.calibrated import CalibratedModule
from asr_sr_bench.results.grouping import group
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.grid.sampler import Sampler
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.tasks.base import Aim, Task

_TIMES_THE_LEAST = 50
"""So many false alarms among the development clips fix a threshold well enough."""


def spoofed_subject(sampler: Sampler, loaded: LoadedModel, task: Task, aim: Aim) -> Subject:
    """A countermeasure's subject. Half of the limit goes to bona fide clips, and the kinds of spoof share the rest."""
    options, spoofing, least = sampler.options, sampler.spoofing, task.clips_to_calibrate
    spare, pool = _divided(sampler, max(least, 2 * bool(sampler.fits)))
    genuine, spoofs = [u for u in pool if not u.spoof], [u for u in pool if u.spoof]
    require(genuine, f"{options.data.root} has no bona fide clip to test. A countermeasure is judged on both kinds.")
    require(
        spoofs or spoofing.spoofers,
        f"{options.data.root} has no spoof to test. Give a list of ASVspoof's or a manifest with a column spoof, or "
        "make spoofs of its own clips with attacks=[copy_synthesis,replay].",
    )
    development = _development(sampler, spare, least)
    most = options.limit and options.limit + max((attack.fit_spoofs for attack in spoofing.filters), default=0)
    spoofs += [spoof for _, spoof in spoofing.made(genuine, options, sampler.usable, most)]
    spared = spoofing.spared(spoofs, options.data.seed)
    tested = _tested(sampler, genuine, [spoof for spoof in spoofs if spoof.id not in spared], development)

    settings = {name: value for name, value in vars(task).items() if name != "model"}
    identity = [task.declared.name, task.version, settings, list(map(item_key, development))]
    module = CalibratedModule(task, development, loaded.own, aim.seed)
    subject = Subject(
        loaded, type(task), aim, module, tested, identity, spoofing.terms(options), caveats=spoofing.notes
    )
    if development:
        subject.terms["model.calibration_clips"] = len(development)
    held = [spoof for spoof in spoofs if spoof.id in spared]
    subject.filters = spoofing.to_fit_on(tested, held, options.data.seed, sampler.usable)
    sampler.add_fitting(subject, spare)
    return subject


def _divided(sampler: Sampler, least: int) -> tuple[list[Utterance], list[Utterance]]:
    """The clips that are not to be tested, with at least so many bona fide ones, and those that are.

    The first are the corpus's validation split. Without one, some speakers are set aside with all their spoofs.
    """
    pool, options = sampler.held_out(), sampler.options
    validation = [utterance for utterance in sampler.divided() if utterance.split == "validation"]
    if not least or sum(not utterance.spoof for utterance in validation) >= least:
        return validation, pool
    genuine, seed = [utterance for utterance in pool if not utterance.spoof], options.data.seed
    wanted = max(least, options.enrollment.calibration_share * len(genuine))
    speakers, own = order_speakers(genuine, seed), by_speaker(genuine)
    if len(speakers) < 2:
        taken = {utterance.id for utterance in shuffled(genuine, seed, "development")[: round(wanted)]}
        return [u for u in pool if u.id in taken], [u for u in pool if u.id not in taken]
    spared: set[str | None] = set()
    for name in speakers[:-1]:
        if wanted > 0:
            spared.add(name)
            wanted -= len(own[name])
    sampler.say_once(f"{len(spared)} of the {len(speakers)} speakers are set aside for development, and not tested.")
    return [u for u in pool if u.speaker in spared], [u for u in pool if u.speaker not in spared]


def _development(sampler: Sampler, spare: Sequence[Utterance], least: int) -> list[Utterance]:
    if not least:
        return []
    genuine = [utterance for utterance in spare if not utterance.spoof]
    found = _drawn(sampler, genuine, _TIMES_THE_LEAST * least) if genuine else []
    require(
        len(found) >= least,
        f"The detector's threshold takes at least {least} bona fide clips that are not tested, but the corpus spares "
        f"{len(found)}. Add recordings, raise its false_alarms, or give it a threshold.",
    )
    sampler.say_once(f"The detector's threshold is set on {len(found)} bona fide clips that are not tested.")
    return found


def _tested(
    sampler: Sampler, genuine: Sequence[Utterance], spoofs: Sequence[Utterance], development: Sequence[Utterance]
) -> list[Utterance]:
    limit, sources = sampler.options.limit, sampler.options.enrollment.sources
    tested = []
    if sources in ("all", "enrolled"):
        share = limit and (limit if sources == "enrolled" else -(-limit // 2))
        tested = _drawn(sampler, genuine, share, [Screen.of(development, "set the threshold")])
    kinds = sorted(group(spoofs, lambda spoof: str(spoof.spoof)).items()) if sources != "enrolled" else []
    for place, (_, own) in enumerate(kinds):
        share = limit and -(-(limit - len(tested)) // (len(kinds) - place))
        if share != 0:
            tested += _drawn(sampler, own, share)
    if untested := len(kinds) - len({utterance.spoof for utterance in tested} - {None}):
        sampler.say_once(f"Warning: limit={limit} leaves {untested} of the {len(kinds)} kinds of spoof untested.")
    return sorted(tested, key=lambda utterance: utterance.id)


def _drawn(
    sampler: Sampler, pool: Sequence[Utterance], limit: int | None, screens: Sequence[Screen] = ()
) -> list[Utterance]:
    return replace(sampler, options=sampler.options.model_copy(update={"limit": limit})).draw(pool, more=screens)[0]
