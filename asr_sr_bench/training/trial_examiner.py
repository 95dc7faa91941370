"""The guard's examiner for a speaker encoder, which also tells whether old enrollments and thresholds still serve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.spoofers import Replay
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.labels import NONTARGET, TARGET
from asr_sr_bench.data.splits import by_speaker, in_turn
from asr_sr_bench.data.trials import draw_trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoAnswer, require
from asr_sr_bench.measures import EER, HTER
from asr_sr_bench.metrics.detection import Curve, errors_at_eer
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.results.comparison import Pairs
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.trials import Embeddings, TrialsTask, enroll_all, score_all
from asr_sr_bench.training.examiners import CLEAN, WAYS_OUT, Errors, Examiner, Ordeal, Piece, pieces_of

_PIECE = 4 * SAMPLE_RATE
_SECONDS_A_SPEAKER = 15
_ATTACKED_TRIALS = 40
_REPLAYED_CLIPS = 40
_START_AFRESH = "So enroll again, and set a new threshold on your own speakers."
_ONE_SESSION = "A target trial may be of one session, so expect more errors, and other thresholds, across sessions."


@dataclass(frozen=True)
class _Enrolled:
    """What one model makes of the clean clips, with its threshold at their equal error rate."""

    embeddings: Embeddings
    templates: Tensor
    scores: np.ndarray
    threshold: float


class TrialExaminer(Examiner):
    """Verification between all pairs of clips: the clean EER, and each condition's HTER and EER, as a gate has them.

    Target trials cross sessions if half of the speakers have several, and otherwise recordings.

    Where no speakers are named, each recording stands for one, and its pieces are the target trials. Some non-targets
    are then one speaker's, so a threshold means little, and there is no HTER.
    """

    tolerance = 0.01
    least_clips = 16  # since each trial counts for both of its clips

    def __init__(self, system: System, utterances: Sequence[Utterance], seconds: float, ordeal: Ordeal) -> None:
        assert isinstance(system.model, SpeakerModel)
        self._model = system.model
        self._named = all(utterance.speaker for utterance in utterances)
        if not self._named:
            self.caveat = "For want of speakers' names, a target trial is two pieces of one recording, which is easy."
            utterances = [replace(utterance, speaker=utterance.id) for utterance in utterances]
        groups = list(by_speaker(utterances).values())[: max(4, int(seconds / _SECONDS_A_SPEAKER))]
        if 2 * sum(len({utterance.session for utterance in own}) > 1 for own in groups) < len(groups):
            groups = [[replace(utterance, session=utterance.id) for utterance in own] for own in groups]
            self.caveat = self.caveat or _ONE_SESSION
        super().__init__(system, in_turn(map(self._pieces, groups)), seconds, ordeal)
        self._trials = draw_trials(self.clips, len(self.clips), len(self.clips), across=True, seed=0)
        targets = self._trials.targets
        require(targets.any() and not targets.all(), f"The guard needs two clips each of two speakers. {WAYS_OUT}")

    def _pieces(self, utterances: Sequence[Utterance]) -> list[Piece]:
        """Of one speaker, with the sessions in turn."""
        size = _PIECE
        if len(utterances) == 1:
            size = max(min(size, utterances[0].samples // 2), self._model.min_samples)
        sessions: dict[str | None, list[Utterance]] = {}
        for utterance in utterances:
            sessions.setdefault(utterance.session, []).append(utterance)
        return in_turn(pieces_of(utterance, size) for utterance in in_turn(sessions.values()))

    def meet_original(self) -> None:
        self._original = self._enrolled()
        self._replays_before = self._accepted_replays(self._original) if self._named else 0.0

    def errors(self) -> Iterator[Errors]:
        enrolled, targets = self._enrolled(), self._trials.targets
        yield self._counted(CLEAN, EER.title, errors_at_eer(enrolled.scores, targets))
        for name, condition in self.ordeal.conditions.items():
            scores = self._scores(enrolled.templates, self._embeddings(condition))
            if self._named:
                yield self._counted(name, HTER.title, (scores > enrolled.threshold) != targets)
            yield replace(self._counted(name, EER.title, errors_at_eer(scores, targets)), is_main=not self._named)
        for name, attack in self.ordeal.attacks.items():
            sample = self._trials.sample(_ATTACKED_TRIALS, (TARGET, NONTARGET), seed=0)
            yield self._counted(name, HTER.title, self._attacked(attack, enrolled, sample), sample)

    def advice(self, tolerance: float) -> list[str]:
        """A change serves if neither FAR nor FRR rises by more than the tolerance."""
        if not self._named:
            return ["Without names, old enrollments cannot be checked, so enroll again and set a new threshold."]
        old, new = self._original, self._enrolled()
        mixed = self._scores(old.templates, new.embeddings)
        retuned = Curve.of(mixed, self._trials.targets).threshold()
        far, frr = self._rates(old.scores, old.threshold)
        lines = [
            f"On these clips the original's threshold is {old.threshold:.3f}, with FAR {far:.1%} and FRR {frr:.1%}."
        ]
        serving = []
        for subject, scores, threshold in (
            ("Old enrollments at the old threshold", mixed, old.threshold),
            (f"Old enrollments at a threshold of {retuned:.3f}", mixed, retuned),
            ("New enrollments at the old threshold", new.scores, old.threshold),
            (f"New enrollments at a threshold of {new.threshold:.3f}", new.scores, new.threshold),
        ):
            new_far, new_frr = self._rates(scores, threshold)
            serves = max(new_far - far, new_frr - frr) <= tolerance
            lines.append(f"{subject} {'serve' if serves else 'do not serve'}: FAR {new_far:.1%}, FRR {new_frr:.1%}.")
            serving += [subject.lower()] if serves else []
        least_work = f"So you can use {serving[0]}." if serving else _START_AFRESH
        return [*lines, least_work, self._on_replays(new)]

    def _on_replays(self, enrolled: _Enrolled) -> str:
        """A replay is its speaker's voice after a room and a narrow band, which hardening teaches a model to ignore."""
        before, after = self._replays_before, self._accepted_replays(enrolled)
        found = f"It accepts {after:.0%} of true speakers' simulated replays, and the original accepts {before:.0%}."
        if after > before:
            return f"{found} If replays are a threat to you, put a detector of spoofs in front of it."
        return found

    def _accepted_replays(self, enrolled: _Enrolled) -> float:
        """The share of target trials that are accepted when their test clip is replayed."""
        trials, embeddings = self._trials, dict(enrolled.embeddings)
        with self.system.judging(self.device):
            for name, spoof in self._replays.items():
                (embeddings[name],) = self.system.ask(Batch.of([spoof], [name]).to(self.device), Batch.rows)
        is_replayed = np.array([side.name in self._replays for side in trials.tests])[trials.tried]
        scores = self._scores(enrolled.templates, embeddings)[trials.targets & is_replayed]
        return float((scores > enrolled.threshold).mean())

    @cached_property
    def _replays(self) -> dict[str, Tensor]:
        """Of the first clips that target trials test, by name. Both models hear the same ones."""
        trials, replay = self._trials, Replay()
        tested = dict.fromkeys(trials.tests[place].name for place in trials.tried[trials.targets])
        names = list(tested)[:_REPLAYED_CLIPS]
        return {name: replay.spoofed(Batch.of([self._waveforms[name]], [name])) for name in names}

    def _rates(self, scores: np.ndarray, threshold: float) -> tuple[float, float]:
        accepted, targets = scores > threshold, self._trials.targets
        return float(accepted[~targets].mean()), float(1 - accepted[targets].mean())

    def _embeddings(self, condition: Spoiler | None = None) -> Embeddings:
        found: dict[str, Tensor] = {}
        with self.system.judging(self.device):
            for audio in self._batches(self.clips, condition):
                found.update(zip(audio.ids, self.system.ask(audio, Batch.rows), strict=True))
        return found

    def _scores(self, templates: Tensor, embeddings: Embeddings) -> np.ndarray:
        with self.system.judging(self.device):
            scores = score_all(self._model, self._trials, templates, embeddings)
        if not np.isfinite(scores).all():
            raise NoAnswer("its scores are not all finite")
        return scores

    def _enrolled(self) -> _Enrolled:
        embeddings = self._embeddings()
        with self.system.judging(self.device):
            templates = enroll_all(self._model, self._trials, embeddings)
        scores = self._scores(templates, embeddings)
        return _Enrolled(embeddings, templates, scores, Curve.of(scores, self._trials.targets).threshold())

    def _attacked(self, attack: Attack, enrolled: _Enrolled, sample: Sequence[int]) -> np.ndarray:
        """Whether each of these trials is decided wrongly, once its test side is attacked."""
        trials = self._trials
        items = [trials.item(trial) for trial in sample]
        claims = {item.id: item.claim for item in items if item.claim}
        names = tuple(side.name for side in trials.enrollments)
        task = TrialsTask(self._model, names, enrolled.templates, enrolled.threshold, claims=claims)
        waveforms = [self._waveforms[trials.tests[trials.tried[trial]].name] for trial in sample]
        audio = Batch.of(waveforms, list(claims)).to(self.device)
        decided = self._decided(task, attack(self.system, task.goal(items, audio, [], Aim()), audio).audio)
        return np.array([decided[item.id].answer != task.label(item) for item in items])

    def _counted(self, condition: str, measure: str, wrong: np.ndarray, sample: Sequence[int] = ()) -> Errors:
        trials = self._trials
        chosen = np.array(sample) if sample else np.arange(len(trials))
        numbers = {clip.id: number for number, clip in enumerate(self.clips)}
        tested = [numbers[trials.tests[place].name] for place in trials.tried[chosen]]
        enrolled = [numbers[trials.enrollments[place].name] for place in trials.claims[chosen]]
        pairs = Pairs.of(wrong, wrong, np.ones(len(chosen)), tested, trials.targets[chosen], enrolled)
        return Errors(condition, measure, pairs)
