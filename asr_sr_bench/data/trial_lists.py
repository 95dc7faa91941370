"""From the names of a trial list to the corpus's utterances."""

import logging
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from rapidfuzz import fuzz, process
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from asr_sr_bench.data.formats.asvspoof import enrollment_lists, read_enrollments
from asr_sr_bench.data.keys import without_codec
from asr_sr_bench.data.labels import BONAFIDE, SPOOF, TARGET
from asr_sr_bench.data.layouts import without_audio_suffix
from asr_sr_bench.data.splits import by_speaker
from asr_sr_bench.data.text import read_lines
from asr_sr_bench.data.trial_rows import trial_rows
from asr_sr_bench.data.trials import Side, Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_ALIKE = 80  # percent of their characters, from which one name may be a slip for another
_log = logging.getLogger(__name__)


def read_trials(path: Path, corpus: Sequence[Utterance], enrollments: Sequence[Path] = ()) -> Trials:
    """The trials of a list, whose names are ids or the ends of paths. An enrollment may instead be a speaker.

    `enrollments` are lists of each speaker's recordings. By default they are ASVspoof's, beside the list.
    For example, `read_trials(Path("veri_test.txt"), read_corpus(Path("vox1_test_wav")))`.
    """
    names = _Names(path, corpus, read_enrollments(enrollments or enrollment_lists(path)))
    claimed: dict[str, int] = {}
    tests: dict[tuple[str, int | None], int] = {}
    attacks: list[str | None] = []
    cells = array("q")
    for enrollment, test, channel, label, attack in trial_rows(path, names.knows):
        place, kind = tests.setdefault((test, channel), len(tests)), (attack or SPOOF) if label == SPOOF else None
        if place == len(attacks):
            attacks.append(kind)
        elif attacks[place] != kind:
            raise UserError(f"{path} lists {test} both as {attacks[place] or BONAFIDE} and as {kind or BONAFIDE}.")
        cells.extend((claimed.setdefault(enrollment, len(claimed)), place, label == TARGET))
    names.refuse_unknown(claimed, (test for test, _ in tests))
    claims, tried, targets = np.array(cells).reshape(-1, 3).T
    tested = [_as_listed(path, names.utterance(*test), kind) for test, kind in zip(tests, attacks, strict=True)]
    test_sides = [_test_side(*test, utterance) for test, utterance in zip(tests, tested, strict=True)]
    enrolled = names.enrollments(claimed, {utterance.id for utterance in tested})
    trials = Trials(enrolled, test_sides, claims, tried, targets.astype(bool))
    _refuse_contradictions(path, trials)
    return _with_speakers(path, trials)


class _Names:
    """What the names in the list at `path` stand for. `enrolling` has the names of some speakers' recordings."""

    def __init__(self, path: Path, corpus: Sequence[Utterance], enrolling: Mapping[str, list[str]]) -> None:
        self._path, self._corpus, self._listed = path, corpus, enrolling
        self._by_id = {utterance.id: utterance for utterance in corpus}
        genuine = [utterance for utterance in corpus if not utterance.spoof]
        self._speakers = {_key(name): own for name, own in by_speaker(genuine).items() if name}
        self._marks_enrollment = any(utterance.role == "enroll" for utterance in corpus)

    @cached_property
    def _by_path(self) -> dict[str, list[Utterance]]:
        """The utterances under each end of their paths."""
        ends = defaultdict(list)
        for utterance in self._corpus:
            parts = _key(utterance.path.as_posix()).split("/")
            for first in range(len(parts)):
                ends["/".join(parts[first:])].append(utterance)
        return ends

    @cached_property
    def _samples(self) -> list[Path]:
        """One file of each split, among those whose ids are their bare names."""
        last = {utterance.split: utterance for utterance in self._corpus}
        return [utterance.path for utterance in last.values() if utterance.id == utterance.path.stem]

    def knows(self, name: str) -> bool:
        return bool(self._matches(name)) or _key(name) in self._speakers

    def refuse_unknown(self, claimed: Iterable[str], tested: Iterable[str]) -> None:
        """Raise one error for the names that stand for nothing, with the line of one and the id most like it."""
        unknown = [name for name in claimed if not self._listed and not self.knows(name)]
        unknown += [name for name in tested if not self._matches(name)]
        if not unknown:
            return
        name, count = unknown[0], len(set(unknown))
        in_a_cell = re.compile(rf'(?<![^\s,;|"]){re.escape(name)}(?![^\s,;|"])')
        places = (f", line {n}" for n, line in enumerate(read_lines(self._path), start=1) if in_a_cell.search(line))
        nearest = process.extractOne(_key(name), list(self._by_id), scorer=fuzz.ratio, score_cutoff=_ALIKE)
        hint = f'Did you mean "{nearest[0]}"?' if nearest else f'Check data.root: one id is "{self._corpus[0].id}".'
        others = f" In all, {count} of the list's names are unknown." if count > 1 else ""
        raise UserError(f'{self._path}{next(places, "")}: "{name}" is no id or file of the corpus. {hint}{others}')

    def utterance(self, name: str, channel: int | None = None) -> Utterance:
        """The utterance with this name that is, or holds, this channel of its file."""
        matches = self._matches(name)
        if not matches:
            raise UserError(f'{self._path} names "{name}", which is no id, file or speaker under data.root.')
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
        if self._listed:
            return [Side(name, self._from_lists(name)) for name in names]
        all_speakers = all(unicodedata.normalize("NFC", name) in self._speakers for name in names)
        sides = []
        for name in names:
            if self._is_speaker(name, all_speakers):
                sides.append(Side(name, self._enrolling(name, tested)))
            else:
                sides.append(Side(name, (self.utterance(name),)))
        return sides

    def _from_lists(self, name: str) -> tuple[Utterance, ...]:
        speaker = without_codec(name)
        recordings = self._listed.get(name) or self._listed.get(speaker)
        if not recordings:
            raise UserError(f'{self._path} claims the speaker "{name}", who is in no enrollment list. Add a line.')
        utterances = tuple(replace(self.utterance(recording), speaker=speaker) for recording in recordings)
        for utterance in utterances:
            require(not utterance.spoof, f'"{name}" is enrolled with {utterance.id}, which is a spoof. Take it out.')
        return utterances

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
        if self._listed and (found := self._beside_the_corpus(name)):
            return [found]
        matches = self._by_path.get(_key(name), []) if name else []
        return [utterance for utterance in matches if name.endswith(utterance.path.suffix)] or matches

    def _beside_the_corpus(self, name: str) -> Utterance | None:
        """ASVspoof's enrollment recordings lie among the others, but no countermeasure's list has them."""
        if not re.fullmatch(r"[\w-]+", name):
            return None
        for stem in (name, without_codec(name)):
            if stem in self._by_id:
                return self._by_id[stem]
            for path in (sample.with_stem(stem) for sample in self._samples):
                if path.is_file():
                    return Utterance(stem, path)
        return None


def _key(name: str) -> str:
    """A name or path in one spelling. It has no extension, since lists name WAV files that ship as M4A."""
    return without_audio_suffix(unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./"))


def _as_listed(path: Path, utterance: Utterance, attack: str | None) -> Utterance:
    """The utterance with the kind of spoof that the list gives it, or else with the corpus's."""
    if attack is None or attack == utterance.spoof or (attack == SPOOF and utterance.spoof):
        return utterance
    require(
        ("spoof", BONAFIDE) not in utterance.columns,
        f"{path} lists {utterance.id} as a spoof, but data.root says that it is bona fide. Mend one of them.",
    )
    return utterance.labelled(attack)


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
    for trial in np.flatnonzero(trials.targets & trials.spoofs):
        test = trials.tests[trials.tried[trial]]
        raise UserError(
            f"{path} lists {test.name} as a target, but data.root says that it is a spoof. Mend one of them."
        )


def _with_speakers(path: Path, trials: Trials) -> Trials:
    """The trials with speakers that fit their labels.

    If the corpus's speakers are unknown or disagree, all utterances that targets and spoofs link are one speaker.
    """
    claimed, true = trials.speakers
    if all(u.speaker for u in trials.utterances):
        disagreeing = int(((claimed == true) != trials.targets)[~trials.spoofs].sum())
        require(
            disagreeing < (~trials.spoofs).sum() or not disagreeing,
            f"Every label in {path} is the opposite of what the corpus's speakers say. 1 stands for a target.",
        )
        if not disagreeing:
            return trials
        _log.warning("The corpus's speakers disagree with %d labels of %s. The labels are followed.", disagreeing, path)
    numbers = {utterance.id: number for number, utterance in enumerate(trials.utterances)}
    ends = [np.array([numbers[s.utterances[0].id] for s in sides]) for sides in (trials.enrollments, trials.tests)]
    alike = trials.targets | trials.spoofs
    enrolling = [(numbers[s.utterances[0].id], numbers[u.id]) for s in trials.enrollments for u in s.utterances]
    links = np.hstack([[ends[0][trials.claims[alike]], ends[1][trials.tried[alike]]], np.array(enrolling).T])
    graph = coo_array((np.ones(len(links[0])), tuple(links)), shape=(len(numbers), len(numbers)))
    components = connected_components(graph, directed=False)[1]
    return trials.restricted(
        [replace(u, speaker=f"speaker {n}") for u, n in zip(trials.utterances, components, strict=True)]
    )
