"""How the guard counts a model's errors on the clips that are set aside: clean, under each condition, and attacked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.splits import by_length, by_speaker, in_turn
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.text import reference_text
from asr_sr_bench.pipeline.evaluation import judge
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.results.comparison import Pairs
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim, Task

CLEAN = "clean"
WAYS_OUT = "Give more audio, raise guard.share or guard.seconds, or train unguarded with guard.enabled=false."
_BATCH = 8
_ATTACKED_CLIPS = 12
_UNLABELLED_PIECE = 8 * SAMPLE_RATE
_LONGEST_LABELLED = 30 * SAMPLE_RATE


@dataclass(frozen=True)
class Errors:
    """One model's errors under one condition, as pairs with themselves.

    Attributes:
        measure: their rate's title.
        is_main: whether a gain in it counts. Any other is tested for a loss alone, and shown only if it has one.
    """

    condition: str
    measure: str
    pairs: Pairs
    is_main: bool = True


@dataclass(frozen=True)
class Ordeal:
    """What the clips are put through, besides being heard clean: conditions and attacks, each by its name."""

    conditions: Mapping[str, Spoiler]
    attacks: Mapping[str, Attack]


@dataclass(frozen=True)
class Piece:
    """A stretch of a recording, which is `clip` to the examiner."""

    clip: Utterance
    start: int

    def read(self) -> Tensor:
        return read_audio(self.clip.path, self.clip.excerpt)[self.start : self.start + self.clip.samples]


def pieces_of(utterance: Utterance, samples: int) -> list[Piece]:
    """As many whole pieces of this length as it holds, or itself if it is shorter."""
    samples = min(samples, utterance.samples)
    starts = range(0, utterance.samples - samples + 1, samples)
    return [Piece(replace(utterance, id=f"{utterance.id}#{start}", samples=samples), start) for start in starts]


class Examiner(ABC):
    """Some clips, and a way to count a system's errors on them.

    Attributes:
        tolerance: the rise of the clean error rate that is let through, unless the user states one.
        least_clips: on fewer, the paired test could hardly show a gain.
        caveat: what a reader of its figures has to know.
    """

    tolerance: float
    least_clips = 8
    caveat = ""

    def __init__(self, system: System, pieces: Sequence[Piece], seconds: float, ordeal: Ordeal) -> None:
        """Takes the first `seconds` of the pieces."""
        self.system, self.ordeal, self.device = system, ordeal, torch.device("cpu")
        self.clips: list[Utterance] = []
        self._waveforms: dict[str, Tensor] = {}
        for piece in pieces:
            if seconds <= 0:
                break
            self.clips.append(piece.clip)
            self._waveforms[piece.clip.id] = piece.read()
            seconds -= piece.clip.samples / SAMPLE_RATE
        self._require_enough()

    def _require_enough(self) -> None:
        count, least = len(self.clips), self.least_clips
        require(count >= least, f"The guard has {count} clips to judge by, but needs {least}. {WAYS_OUT}")

    @abstractmethod
    def meet_original(self) -> None:
        """Learn what it needs of the system, while that still has its original weights."""

    @abstractmethod
    def errors(self) -> Iterator[Errors]:
        """Of the system's present weights, the clean audio's first. Each is counted only when it is asked for."""

    def advice(self, tolerance: float) -> list[str]:
        """Sentences on putting the present weights in the original's place."""
        return []

    def _batches(self, clips: Sequence[Utterance], condition: Spoiler | None = None) -> Iterator[Batch]:
        for group in by_length(clips, _BATCH):
            audio = Batch.of([self._waveforms[clip.id] for clip in group], [clip.id for clip in group]).to(self.device)
            yield condition.to(self.device)(audio, "judge") if condition else audio

    def _decided(self, task: Task, audio: Batch) -> dict[str, Decision]:
        """No answer counts as an empty one, so that it is wrong."""
        found = judge(self.system, task, audio, Scenario(draws=1))
        return {name: own[0] if isinstance(own, list) else Decision("") for name, own in found.items()}


class DecisionExaminer(Examiner):
    """For a recogniser or a classifier: the errors of its task. Without labels, the original's answers stand in.

    Args:
        label: the field of an utterance that holds the right answer.
        labelled: those of the utterances that have the right answer there. They alone are used, if they are enough.
    """

    def __init__(
        self,
        system: System,
        utterances: Sequence[Utterance],
        seconds: float,
        ordeal: Ordeal,
        task: Task,
        label: Literal["text", "speaker"],
        labelled: Sequence[Utterance],
    ) -> None:
        self._task, self._label = task, label
        labelled = [utterance for utterance in labelled if utterance.samples <= _LONGEST_LABELLED]
        self._labelled = len(labelled) >= self.least_clips
        if self._labelled:
            utterances = labelled
        self.tolerance = 0.005 if self._labelled else 0.02
        if not self._labelled:
            self.caveat = "For want of labels, an error is any departure from the original's answer on clean audio."
        # Short clips first, since the test draws its power from their number.
        groups = by_speaker(sorted(utterances, key=lambda utterance: (utterance.samples, utterance.id)))
        size = _LONGEST_LABELLED if self._labelled else _UNLABELLED_PIECE
        pieces = in_turn(pieces_of(utterance, size) for utterance in in_turn(groups.values()))
        super().__init__(system, pieces, seconds, ordeal)

    def meet_original(self) -> None:
        if self._labelled:
            return
        answers = {name: decision.answer for name, decision in self._all_decided().items()}
        answered = [clip for clip in self.clips if reference_text(answers[clip.id], self._task.language)]
        self.clips = [replace(clip, **{self._label: answers[clip.id]}) for clip in answered]  # type: ignore[arg-type]
        self._require_enough()

    def errors(self) -> Iterator[Errors]:
        clean = self._all_decided()
        yield self._counted(CLEAN, clean)
        for name, condition in self.ordeal.conditions.items():
            yield self._counted(name, self._all_decided(condition))
        for name, attack in self.ordeal.attacks.items():
            yield self._counted(name, self._attacked(attack, clean))

    def _all_decided(self, condition: Spoiler | None = None) -> dict[str, Decision]:
        decided: dict[str, Decision] = {}
        for audio in self._batches(self.clips, condition):
            decided |= self._decided(self._task, audio)
        return decided

    def _attacked(self, attack: Attack, clean: Mapping[str, Decision]) -> dict[str, Decision]:
        clips = {clip.id: clip for clip in self.clips}
        decided: dict[str, Decision] = {}
        for audio in self._batches(self.clips[:_ATTACKED_CLIPS]):
            answers = [clean[name].answer for name in audio.ids]
            goal = self._task.goal([clips[name] for name in audio.ids], audio, answers, Aim())
            decided |= self._decided(self._task, attack(self.system, goal, audio, approximate=True).audio)
        return decided

    def _counted(self, condition: str, decided: Mapping[str, Decision]) -> Errors:
        task, measure = self._task, self._task.declared.ranks_by
        numbers = [number for number, clip in enumerate(self.clips) if clip.id in decided]
        clips = [self.clips[number] for number in numbers]
        records = [task.measured(task.label(clip), decided[clip.id], decided[clip.id]) for clip in clips]
        errors = [measure.errors(record, "adversarial") or 0.0 for record in records]
        pairs = Pairs.of(errors, errors, [measure.size(record) for record in records], numbers)
        return Errors(condition, "error rate" if measure.higher_is_better else measure.title, pairs)
