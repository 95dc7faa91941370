"""Before a grid with detectors starts: the clean audio that sets them, and whether they hear whole clips."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from asr_sr_bench.data.copies import Screen
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.splits import spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.detectors.base import DetectorModel, InputGuard, clips_to_set
from asr_sr_bench.errors import UserError
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.pipeline.probing import ignores_the_end
from asr_sr_bench.pipeline.refusals import Alarms, clips_wanted
from asr_sr_bench.studies.grid.sampler import Sampler
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.system import System


def set_development(subject: Subject, sampler: Sampler, guards: Sequence[InputGuard]) -> None:
    """Give the subject's modules genuine utterances that are not tested, cut as the tested ones are.

    Where no threshold is needed, the clips only tell attacks how the scores spread, so tested ones serve.
    """
    needed, spare = clips_wanted(guards), subject.fitting
    if subject.trials:
        spare = subject.trials.development.utterances if subject.trials.development else []
        if needed and len(spare) < max(clips_to_set(guard.false_alarms) for guard in guards):
            spare = [*spare, *_unlisted(sampler, subject.trials.utterances, needed)]
    distinct = {u.digest: u for u in (spare if needed else subject.utterances) if u.spoof is None}
    genuine = spread(list(distinct.values()), needed or None, sampler.options.data.seed, list)
    if needed and sampler.options.cut_seconds:
        genuine = sampler.checker.check([utterance.cut(sampler.options.cut_seconds) for utterance in genuine])
    alarms = Alarms(genuine, subject.aim.seed)
    for module in filter(None, (subject.module, subject.fitting_module)):
        module.alarms = alarms


def _unlisted(sampler: Sampler, listed: Sequence[Utterance], count: int) -> list[Utterance]:
    """Genuine recordings of the corpus that no trial has, under any name."""
    ids, screens = {utterance.id for utterance in listed}, [Screen.of(listed, "is tested")]
    others = [utterance for utterance in sampler.corpus if utterance.id not in ids and not utterance.spoof]
    found = spread(others, count, sampler.options.data.seed, lambda some: sampler.usable(some, screens))
    sampler.checker.finish()
    return found


def development_of(subject: Subject, mix: Combination, system: System) -> list[Utterance]:
    """The utterances that set this system's detectors. Raises `UserError` if they are too few."""
    clips = subject.module.alarms.clips_for(system) if system.guards else []
    names = {layer: spec.name for spec, layer in zip(mix.specs, chain(*system.added), strict=True)}
    for guard in system.guards:
        least, name = clips_to_set(guard.false_alarms), names.get(guard, mix.name)
        if len(clips) >= least or (guard.threshold is not None and not guard.fits):
            continue
        ways = ["Add recordings"]
        if clips:
            ways.append(f"set defense.{name}.false_alarms={math.ceil(100 / (len(clips) + 1)) / 100:g}")
        if not guard.fits:
            ways.append(f"give defense.{name}.threshold=")
        raise UserError(
            f'The defense "{name}" needs at least {least} clean clips that are not tested, to be set for false_alarms='
            f"{guard.false_alarms:g}, but the corpus spares {len(clips)}. {', or '.join(ways)}."
        )
    return clips


def with_its_window(vetted: Vetted, name: str, detector: DetectorModel, utterances: Sequence[Utterance]) -> Vetted:
    """The probe's findings, with a flag if the detector ignores the end of the longest utterance."""
    longest = max(utterances, key=lambda utterance: (utterance.samples, utterance.id))
    if not ignores_the_end(detector, load_batch([longest])):
        return vetted
    found = vetted.findings
    note = f'The detector "{name}" ignores the end of long clips.'
    return replace(vetted, findings=replace(found, flags=(*found.flags, "beyond_window"), notes=(*found.notes, note)))
