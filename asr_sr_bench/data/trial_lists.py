"""From the names of a trial list to the corpus's utterances."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from asr_sr_bench.data.labels import SPOOF, TARGET
from asr_sr_bench.data.layouts import AUDIO_SUFFIXES
from asr_sr_bench.data.splits import by_speaker
from asr_sr_bench.data.trial_rows import trial_rows
from asr_sr_bench.data.trials import Side, Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_log = logging.getLogger(__name__)


def read_trials(path: Path, corpus: Sequence[Utterance]) -> Trials:
    """The trials of a list, whose names are ids or the ends of paths. An enrollment may instead be a speaker.

    For example, `read_trials(Path("veri_test.txt"), read_corpus(Path("vox1_test_wav")))`.
    """
    names = _Names(path, corpus)
    enrollments: dict[str, int] = {}
    tests: dict[tuple[str, int | None], int] = {}
    rows, spoofs = [], {}
    for enrollment, test, channel, label, attack in trial_rows(path, names.knows):
        places = enrollments.setdefault(enrollment, len(enrollments)), tests.setdefault((test, channel), len(tests))
        rows.append((*places, label == TARGET))
        if label == SPOOF:
            spoofs[test, channel] = attack
    claims, tried, targets = np.array(rows).T
    tested = {test: names.utterance(*test) for test in tests}
    tested |= {test: tested[test].labelled(kind or tested[test].spoof or SPOOF) for test, kind in spoofs.items()}
    test_sides = [_test_side(name, channel, utterance) for (name, channel), utterance in tested.items()]
    enrolled = names.enrollments(enrollments, {utterance.id for utterance in tested.values()})
    trials = Trials(enrolled, test_sides, claims, tried, targets.astype(bool))
    _refuse_contradictions(path, trials)
    return _with_speakers(path, trials)


class _Names:
    """What the names in the list at `path` stand for."""

    def __init__(self, path: Path, corpus: Sequence[Utterance]) -> None:
        self._path = path
        self._by_id = {utterance.id: utterance for utterance in corpus}
        self._speakers = {_key(name): own for name, own in by_speaker(corpus).items() if name}
        self._marks_enrollment = any(utterance.role == "enroll" for utterance in corpus)
        self._by_path: dict[str, list[Utterance]] = defaultdict(list)
        for utterance in corpus:
            parts = _key(utterance.path.as_posix()).split("/")
            for first in range(len(parts)):
                self._by_path["/".join(parts[first:])].append(utterance)

    def knows(self, name: str) -> bool:
        return bool(self._matches(name)) or _key(name) in self._speakers

    def utterance(self, name: str, channel: int | None = None) -> Utterance:
        """The one with this name that is, or holds, this channel of its file."""
        matches = self._matches(name)
        require(matches, f'{self._path} names "{name}", which is no id, file or speaker under data.root.')
        if channel is not None:
            exact = [utterance for utterance in matches if utterance.excerpt.channel == channel]
            matches = exact or [utterance for utterance in matches if utterance.excerpt.channel is None]
            require(matches, f'{self._path} tests side {"ab"[channel]} of "{name}", but data.root lists another only.')
        first, *others = matches
        if others:
            raise UserError(
                f'{self._path} names "{name}", which may be {first.id} or {others[0].id}. Write more of its path.'
            )
        return first

    def enrollments(self, names: Collection[str], tested: Collection[str]) -> list[Side]:
        """Each name's utterance, or a speaker's. `tested` holds the ids of the list's test sides."""
        all_speakers = all(unicodedata.normalize("NFC", name) in self._speakers for name in names)
        sides = []
        for name in names:
            if self._is_speaker(name, all_speakers):
                sides.append(Side(name, self._enrolling(name, tested)))
            else:
                sides.append(Side(name, (self.utterance(name),)))
        return sides

    def _is_speaker(self, name: str, all_speakers: bool) -> bool:
        """Where every enrollment is a speaker's name, a file that happens to share one is not meant."""
        if not all_speakers:
            return _key(name) in self._speakers and not self._matches(name)
        namesake = self._by_id.get(name)
        require(
            namesake is None or namesake.speaker == name,
            f'{self._path} enrolls "{name}", which is a speaker, and also the id of another speaker\'s utterance. '
            "Give the utterances other ids.",
        )
        return namesake is None

    def _enrolling(self, speaker: str, tested: Collection[str]) -> tuple[Utterance, ...]:
        own = self._speakers[_key(speaker)]
        if self._marks_enrollment:
            chosen = tuple(utterance for utterance in own if utterance.role == "enroll")
            require(chosen, f'{self._path} enrolls the speaker "{speaker}", who has no row with role=enroll. Add one.')
            return chosen
        chosen = tuple(utterance for utterance in own if utterance.role is None and utterance.id not in tested)
        require(
            chosen,
            f'{self._path} enrolls the speaker "{speaker}", but every one of their utterances is tested or has another '
            "role. Add others.",
        )
        return chosen

    def _matches(self, name: str) -> list[Utterance]:
        if name in self._by_id:
            return [self._by_id[name]]
        matches = self._by_path.get(_key(name), []) if name else []
        return [utterance for utterance in matches if name.endswith(utterance.path.suffix)] or matches


def _key(name: str) -> str:
    """Without an audio extension, since lists name WAV files that their corpus ships as M4A."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in AUDIO_SUFFIXES else name


def _test_side(name: str, channel: int | None, utterance: Utterance) -> Side:
    """The utterance, cut down to the channel that the list asks for. Side b is named `name:b`."""
    if channel is not None and utterance.excerpt.channel is None:
        excerpt = replace(utterance.excerpt, channel=channel)
        utterance = replace(utterance, id=f"{utterance.id}-channel{channel}", excerpt=excerpt)
    return Side(f"{name}:b" if channel else name, (utterance,))


def _refuse_contradictions(path: Path, trials: Trials) -> None:
    pairs = trials.claims.astype(np.int64) * len(trials.tests) + trials.tried
    both = np.intersect1d(pairs[trials.targets], pairs[~trials.targets])
    if len(both):
        enrollment, test = trials.enrollments[both[0] // len(trials.tests)], trials.tests[both[0] % len(trials.tests)]
        raise UserError(f"{path} lists {enrollment.name} and {test.name} both as a target and as a non-target.")


def _with_speakers(path: Path, trials: Trials) -> Trials:
    """Where the corpus's speakers are unknown or disagree with the list, those that its target trials link."""
    claimed, true = trials.speakers
    if all(u.speaker for u in trials.utterances):
        disagreeing = int(((claimed == true) != trials.targets)[~trials.spoofs].sum())
        require(
            disagreeing < len(trials),
            f"Every label in {path} is the opposite of what the corpus's speakers say. 1 stands for a target.",
        )
        if not disagreeing:
            return trials
        _log.warning("The corpus's speakers disagree with %d labels of %s. The labels are followed.", disagreeing, path)
    numbers = {utterance.id: number for number, utterance in enumerate(trials.utterances)}
    ends = [np.array([numbers[s.utterances[0].id] for s in sides]) for sides in (trials.enrollments, trials.tests)]
    links = ends[0][trials.claims[trials.targets]], ends[1][trials.tried[trials.targets]]
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(numbers), len(numbers)))
    components = connected_components(graph, directed=False)[1]
    return trials.restricted(
        [replace(u, speaker=f"speaker {n}") for u, n in zip(trials.utterances, components, strict=True)]
    )
