"""The job that asks whether a detector goes by silence or loudness, and whether its corpus would let it."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Self

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import clip, quantize
from asr_sr_bench.audio.traits import rms, speech_span, traits_of
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.records import Row
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.splits import in_turn, speakers_queues
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.detectors.base import InputGuard
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.shortcuts import BONA_FIDE, SPOOFS
from asr_sr_bench.results.store import LISTS, Store, Tables
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.grid.axes import Defended
from asr_sr_bench.studies.grid.subject import Subject, marks_of

_VERSION = 1
_MOST_FOR_TRAITS = 500
"""The most bona fide clips, and the most spoofs, whose traits are measured."""
_GAINS_DB = {"20 dB quieter": -20, "6 dB louder": 6}
_PASSES = 5.5


class ShortcutJob(Job):
    """Judges a sample of the bona fide clips and of the spoofs again, after changes that should not matter."""

    title = "checking for shortcuts"

    def __init__(self, store: Store, subject: Subject, defended: Defended, clips: int) -> None:
        self.store, self.subject, self.system, seed = store, subject, defended.system, subject.aim.seed
        true = [u for u in subject.utterances if not u.spoof and (u.claim is None or u.claim.true)]
        kinds = group((u for u in subject.utterances if u.spoof), lambda spoof: spoof.spoof).values()
        self.classes = {BONA_FIDE: _in_turn([true], seed), SPOOFS: _in_turn(list(kinds), seed)}
        self.utterances = [u for own in self.classes.values() for u in own[: max(1, clips // 2)]]
        self.works = [Work(self.system.rehearsal, self.utterances, decisions=_PASSES)]
        system = [subject.whole_identity, defended.mix.identity, marks_of(defended.vetted), defended.guard_terms]
        items = [list(map(item_key, own)) for own in self.classes.values()]
        self.key = digest("shortcuts", _VERSION, system, subject.defended_terms, items, clips, seed)

    @classmethod
    def of(cls, store: Store, subject: Subject, defended: Defended, clips: int) -> Self | None:
        """None unless the system has a detector, and is tested on both bona fide clips and spoofs."""
        if not clips or not (defended.system.guards or isinstance(subject.loaded.model, InputGuard)):
            return None
        job = cls(store, subject, defended, clips)
        return job if all(job.classes.values()) else None

    def share(self) -> Share:
        return [] if self.key in self.store.get(LISTS) else [self]

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            return {LISTS: {self.key: {"traits": self._traits(), "changes": self._changes(examples, device)}}}
        except UserError:  # the cells have the same error, and report it
            return {}

    def _traits(self) -> Row:
        """For each trait, the EER of a detector that went by it alone, whichever way round is lower."""
        clips = [u for own in self.classes.values() for u in own]
        traits = [traits_of(load_batch([utterance]).values[0]) for utterance in clips]
        genuine = np.array([not utterance.spoof for utterance in clips])
        eers = {name: Curve.of(np.array([own[name] for own in traits]), genuine).eer for name in traits[0]}
        count = 2 * min(map(len, self.classes.values()))
        return {name: {"eer": min(eer, 1 - eer), "n": count} for name, eer in eers.items()}

    def _changes(self, examples: Examples, device: torch.device) -> Row:
        """For each change and class, how wrong each clip's decisions are before and after."""
        clips = dict(zip(examples.audio.ids, examples.audio.to("cpu").rows(), strict=True))
        is_spoof = {utterance.id: bool(utterance.spoof) for utterance in examples.utterances}
        donors = [waveform for name, waveform in clips.items() if not is_spoof[name]]
        level = median(map(rms, clips.values()))
        changes: dict[str, Callable[[Tensor], Tensor]] = {
            "without the silence at their ends": self._trimmed,
            "at one rms level": lambda waveform: waveform * level / max(rms(waveform), 1e-9),
            **{name: partial(torch.mul, other=10 ** (gain / 20)) for name, gain in _GAINS_DB.items()},
        }
        changed = {words: {name: change(own) for name, own in clips.items()} for words, change in changes.items()}
        changed["within the silence of bona fide clips"] = {
            name: _within(donors[place % len(donors)], self._trimmed(clips[name]))
            for place, name in enumerate(filter(is_spoof.get, clips))
        }
        before, found = self._errors(clips, device), {}
        for words, own in changed.items():
            after = self._errors(own, device)
            pairs = group((name for name in after if name in before), lambda n: SPOOFS if is_spoof[n] else BONA_FIDE)
            found[words] = {kind: [[before[name], after[name]] for name in names] for kind, names in pairs.items()}
        return found

    def _trimmed(self, waveform: Tensor) -> Tensor:
        start, end = speech_span(waveform)
        return waveform[start:end] if end - start >= self.system.model.min_samples else waveform

    def _errors(self, clips: dict[str, Tensor], device: torch.device) -> dict[str, float]:
        """By id, the share of a clip's decisions that are wrong. One that gets no answer is left out."""
        module = self.subject.module
        module.install(self.system.added)
        task, audio = module.task_for(module.system), Batch.of(list(clips.values()), list(clips))
        audio = audio.with_values(quantize(clip(audio.values))).to(device)
        judged = evaluation.judge(module.armed(module.system), task, audio, Scenario(aim=self.subject.aim, draws=1))
        labels = {utterance.id: task.label(utterance) for utterance in self.utterances}
        answered = {name: own for name, own in judged.items() if isinstance(own, list)}
        return {name: float(not task.correct(labels[name], own[0].answer)) for name, own in answered.items()}


def _in_turn(kinds: Sequence[Sequence[Utterance]], seed: int) -> list[Utterance]:
    """Distinct recordings, taken from the kinds and their speakers in turn."""
    ordered = in_turn(in_turn(speakers_queues(own, seed)) for own in kinds)
    return [same[0] for same in group(ordered, lambda utterance: utterance.digest).values()][:_MOST_FOR_TRAITS]


def _within(donor: Tensor, speech: Tensor) -> Tensor:
    start, end = speech_span(donor)
    return torch.cat([donor[:start], speech, donor[end:]])
