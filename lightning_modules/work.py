"""What a job will ask of a system, and how long that takes here."""

import math
import time
import uuid
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from statistics import fmean, median

import numpy as np
import torch

from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE, clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Chain, Draw
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.detectors.inspection import Inspected
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import Access, Recogniser
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.system import System
from asr_sr_bench.voices.base import Voice

_CLIPS = 4
_STEPS = 2  # of an approximate search
_LONG_ENOUGH, _TOO_LONG_TO_REPEAT = 0.5, 3.0  # seconds
_READING = 0.004  # seconds for each clip: decoding it, and storing its record
_LISTENING = 0.025  # seconds for each second of audio: PESQ and STOI


@dataclass(frozen=True)
class Work:
    """What a job will ask of a system. The counts are for each utterance.

    Attributes:
        decisions, repeats: on audio that is new to the system, and on audio that it has just heard.
        scores, gradients: passes that need no decoding.
        approximate: whether the gradients come from the model's approximation.
        crossings: of the channel.
        listened: the utterances whose PESQ and STOI are taken.
        at_most: whether a search may well end sooner.
        speak: makes each decision's audio where there are no recordings, for `count` texts.
        scale: how many times as long as its utterances the audio is, where they only stand in for it.
    """

    system: System
    utterances: Sequence[Utterance] = ()
    decisions: float = 0
    repeats: float = 0
    scores: float = 0
    gradients: float = 0
    approximate: bool = False
    channel: Chain | None = None
    crossings: float = 0
    listened: Sequence[Utterance] = ()
    at_most: bool = False
    speak: Callable[[], Batch] | None = None
    count: int = 0
    scale: float = 1

    @property
    def size(self) -> int:
        return self.count or len(self.utterances)

    @property
    def passes(self) -> float:
        return self.size * (self.decisions + self.scores + self.gradients)

    @property
    def requests(self) -> int:
        """To a server. It is sent each distinct clip once."""
        return round(self.size * self.decisions) if hasattr(self.system.model, "requests") else 0


def searching(scenario: Scenario, system: System, utterances: Sequence[Utterance], looks: float) -> Work:
    """The scenario's attack on its view of `system`."""
    attack, seen = scenario.attack, scenario.attacked(system)
    queries = min(looks * (attack.eot_draws if seen.randomized else 1), scenario.max_queries or math.inf)
    work = Work(seen.digital, utterances, channel=scenario.channel, crossings=queries if seen.channel else 0)
    # A search that may end sooner is timed at its most, when it has gone on to exact gradients.
    work = replace(work, approximate=scenario.approximate and not attack.stops_early)
    kind = {Access.DECISIONS: "decisions", Access.SCORES: "scores", Access.GRADIENTS: "gradients"}[attack.access]
    return replace(work, **{kind: queries}, at_most=attack.stops_early and attack.access > Access.DECISIONS)  # type: ignore[arg-type]


def spoken(voice: Voice, text: str) -> Batch:
    return Batch.of([voice.speak(text)])


class Timer:
    """Times each kind of pass on a few of the work's own clips that are nearest to its mean length.

    Args:
        timings: of each kind, of which the median counts. A pass that is slow or goes to a server is timed once.
    """

    def __init__(self, works: Sequence[Work], device: torch.device, timings: int = 1) -> None:
        self._device, self._timings = device, timings
        utterances = {utterance.id: utterance for work in works for utterance in work.utterances}.values()
        mean = fmean([utterance.samples for utterance in utterances] or [0])
        nearest = sorted(utterances, key=lambda utterance: (abs(utterance.samples - mean), utterance.id))
        self._typical = nearest[: 1 + _CLIPS]
        self._seconds: dict[Hashable, float] = {}

    def total(self, works: Sequence[Work]) -> float:
        return sum(map(self.seconds, works))

    def seconds(self, work: Work) -> float:
        system, name = work.system, (work.system.model, work.system.added)
        kinds: list[tuple[float, Hashable, Callable[[Batch], object]]] = [
            (work.decisions + (0 if work.requests else work.repeats), (name, "decision"), partial(_decide, system)),
            (work.scores, (name, "score"), partial(_score, system)),
        ]
        if work.approximate and work.gradients and isinstance(system.model, Recogniser):
            kinds.append((work.gradients / _STEPS, (name, "search"), _Search(system, self._typical[0].text or "")))
            kinds.append((1, (name, "score"), partial(_score, system)))  # the approximation starts from a whole pass
        else:
            kinds.append((work.gradients, (name, "gradient"), partial(_differentiate, system)))
        if work.channel:
            kinds.append((work.crossings, tuple(map(type, work.channel.channels)), partial(work.channel, draw=Draw())))
        if work.speak:
            kinds.append((work.decisions, "speaking", lambda audio: [work.speak() for _ in audio.ids if work.speak]))
        each = [count * self._each(work, kind, one_pass) for count, kind, one_pass in kinds if count]
        seconds = work.size * (_READING + work.scale * sum(each))
        if work.listened:  # in other processes, at the same time
            seconds = max(seconds, _LISTENING * sum(utterance.samples for utterance in work.listened) / SAMPLE_RATE)
        per_minute = getattr(system.model, "per_minute", None)
        return max(seconds, 60 * work.requests / per_minute) if per_minute else seconds

    def _each(self, work: Work, kind: Hashable, one_pass: Callable[[Batch], object]) -> float:
        """A pass that fails is left to the work itself, which records why."""
        if kind not in self._seconds:
            self._seconds[kind] = 0.0
            with suppress(Exception):
                audio = (work.speak() if work.speak else load_batch(self._typical)).to(self._device)
                for part in (work.system.model, *work.system.defenses):
                    part.to(self._device)
                with work.system.judging(self._device):
                    self._seconds[kind] = self._for_a_clip(one_pass, audio, is_remote=bool(work.requests))
        return self._seconds[kind]

    def _for_a_clip(self, one_pass: Callable[[Batch], object], audio: Batch, is_remote: bool) -> float:
        """The first clip warms up."""
        is_search = isinstance(one_pass, _Search)
        first = _timed(one_pass, _unheard(audio.select([0]).trimmed()))
        is_slow = first > _LONG_ENOUGH * (2 * _STEPS if is_search else 1)
        count = 3 if is_slow and not is_remote else len(audio)
        rest = audio.select(range(len(audio))[1:count] or [0]).trimmed()
        timings = 1 if is_remote or first > _TOO_LONG_TO_REPEAT else self._timings
        if is_search:  # it keeps what it has set up for a batch
            one_pass(rest)
        return median(_timed(one_pass, rest if is_search else _unheard(rest)) for _ in range(timings)) / len(rest)


def _unheard(audio: Batch) -> Batch:
    """With other names and last bits, since a system that remembers a clip answers at once. No result uses it."""
    dither = torch.from_numpy(np.random.default_rng().integers(-1, 2, audio.values.shape)) / FULL_SCALE
    names = tuple(uuid.uuid4().hex for _ in audio.ids)
    return replace(audio.with_values(clip(audio.values + dither.to(audio.values))).masked(), ids=names)


def _timed(one_pass: Callable[[Batch], object], audio: Batch) -> float:
    started = time.perf_counter()
    one_pass(audio)
    if audio.values.is_cuda:
        torch.cuda.synchronize(audio.values.device)
    return time.perf_counter() - started


def _score(system: System, audio: Batch) -> None:
    system.each_pass(lambda chunk, _: system(chunk), audio)


def _decide(system: System, audio: Batch) -> None:
    read = system.model.decode if isinstance(system.model, Recogniser) else len
    system.each_pass(lambda chunk, _: read(system(chunk)), audio)


@torch.enable_grad()
def _differentiate(
    system: System, audio: Batch, loss: Callable[[Batch], torch.Tensor] = lambda output: output.values.square()
) -> None:
    def one_pass(chunk: Batch, _: int) -> None:
        leaf = chunk.values.detach().requires_grad_()
        output = system(chunk.with_values(leaf))
        clearance = output.clearance.sum() if isinstance(output, Inspected) else 0
        torch.autograd.grad(loss(output).sum() + clearance, leaf)

    system.each_pass(one_pass, audio)


class _Search:
    """Steps of an approximate search, with the recogniser's loss, which is a large part of each.

    The first steps on a batch also set the approximation up, so only later ones tell what a step costs.
    """

    def __init__(self, system: System, spoken_text: str) -> None:
        assert isinstance(system.model, Recogniser)
        self._model, self._spoken_text = system.model, spoken_text
        self._approximated = lru_cache(maxsize=1)(system.approximated)

    def __call__(self, audio: Batch) -> None:
        text = ""
        with suppress(UserError):
            text = self._model.as_written(self._spoken_text)
        for _ in range(_STEPS):
            _differentiate(
                self._approximated(audio), audio, lambda output: self._model.loss(output, [text] * len(output))
            )


def duration(seconds: float) -> str:
    """To the precision that an estimate has.

    >>> duration(42), duration(1000), duration(20_000)
    ('42 s', '17 min', '5.6 h')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
