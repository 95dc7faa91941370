"""Before a grid with detectors starts: the clean audio that sets them, and whether they hear whole clips."""

from collections.abc import Sequence
from dataclasses import replace

from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.splits import spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.detectors.base import DetectorModel, clips_to_set
from asr_sr_bench.errors import require
from asr_sr_bench.pipeline.probing import ignores_the_end
from asr_sr_bench.pipeline.refusals import Alarms
from asr_sr_bench.studies.grid.sampler import Sampler
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.system import System


def set_development(subject: Subject, sampler: Sampler, needed: int) -> None:
    """Give the subject's modules genuine utterances that are not tested, cut as the tested ones are.

    Where no threshold is `needed`, the clips only tell attacks how the scores spread, so tested ones serve.
    """
    spare = subject.fitting
    if subject.trials:
        spare = subject.trials.development.utterances if subject.trials.development else []
    distinct = {u.digest: u for u in (spare if needed else subject.utterances) if u.spoof is None}
    genuine = spread(list(distinct.values()), needed or None, sampler.options.data.seed, list)
    if needed and sampler.options.cut_seconds:
        genuine = sampler.checker.check([utterance.cut(sampler.options.cut_seconds) for utterance in genuine])
    alarms = Alarms(genuine, subject.aim.seed)
    for module in filter(None, (subject.module, subject.fitting_module)):
        module.alarms = alarms


def development_of(subject: Subject, name: str, system: System) -> list[Utterance]:
    """The utterances that set this system's detectors. Raises `UserError` if they are too few."""
    clips = subject.module.alarms.clips_for(system) if system.guards else []
    for guard in system.guards:
        least = clips_to_set(guard.false_alarms)
        remedy = "Add recordings or raise false_alarms" + ("" if guard.fits else ", or give the detector a threshold")
        require(
            len(clips) >= least or (guard.threshold is not None and not guard.fits),
            f'The defense "{name}" needs at least {least} clean clips that are not tested, to be set for false_alarms='
            f"{guard.false_alarms:g}, but the corpus spares {len(clips)}. {remedy}.",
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
