"""Verification trials: pairs of an enrollment and a test utterance, and whether they are one speaker's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from asr_sr_bench.common.hashing import derive_seed, digest
from asr_sr_bench.data.copies import are_copies
from asr_sr_bench.data.labels import NONTARGET, SPOOF, TARGET
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import by_id, by_speaker, in_turn, shuffled
from asr_sr_bench.data.utterance import Claim, Utterance


@dataclass(frozen=True)
class Side:
    """An enrollment or a test utterance, under the name that the list gives it. Only an enrollment has several."""

    name: str
    utterances: tuple[Utterance, ...]

    @property
    def speaker(self) -> str:
        return str(self.utterances[0].speaker)


@dataclass(frozen=True, eq=False)
class Trials:
    """A list of trials.

    Attributes:
        claims, tried: (trials,), indices into `enrollments` and into `tests`.
        targets: (trials,), whether both sides are one speaker's own speech. A spoof is no target.
    """

    enrollments: Sequence[Side]
    tests: Sequence[Side]
    claims: np.ndarray
    tried: np.ndarray
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def utterances(self) -> list[Utterance]:
        return list({u.id: u for side in (*self.enrollments, *self.tests) for u in side.utterances}.values())

    @cached_property
    def speakers(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of each trial's claimed and true speaker."""
        claimed, true = (np.array([side.speaker for side in sides]) for sides in (self.enrollments, self.tests))
        numbers = np.unique(np.concatenate([claimed, true]), return_inverse=True)[1]
        return numbers[: len(claimed)][self.claims], numbers[len(claimed) :][self.tried]

    @cached_property
    def attacks(self) -> np.ndarray:
        """(trials,): the kind of spoof that each test side is, or "" if it is bona fide."""
        return np.array([side.utterances[0].spoof or "" for side in self.tests], object)[self.tried]

    @cached_property
    def spoofs(self) -> np.ndarray:
        """(trials,): whether the test side is a spoof."""
        return self.attacks.astype(bool)

    @property
    def non_targets(self) -> np.ndarray:
        """(trials,): whether the test side is another speaker's bona fide speech."""
        return ~self.targets & ~self.spoofs

    @cached_property
    def identity(self) -> str:
        sides = [
            [side.name, side.speaker, [u.digest for u in side.utterances]] for side in (*self.enrollments, *self.tests)
        ]
        columns = [column.astype("<i4").tobytes().hex() for column in (self.claims, self.tried, self.targets)]
        kinds = [[side.name, side.utterances[0].spoof] for side in self.tests if side.utterances[0].spoof]
        return digest(sides, columns, *kinds)

    def select(self, wanted: np.ndarray) -> Self:
        """The trials where `wanted` is true, with only the sides that they use."""
        enrollments, claims = np.unique(self.claims[wanted], return_inverse=True)
        tests, tried = np.unique(self.tried[wanted], return_inverse=True)
        sides = [self.enrollments[place] for place in enrollments], [self.tests[place] for place in tests]
        return type(self)(*sides, claims, tried, self.targets[wanted])

    def among(self, speakers: Collection[str]) -> Self:
        claimed, true = (np.array([s.speaker in speakers for s in sides]) for sides in (self.enrollments, self.tests))
        return self.select(claimed[self.claims] & true[self.tried])

    def restricted(self, usable: Sequence[Utterance]) -> Self:
        """The list with these versions of the utterances, and without the trials that need any other."""
        known = {utterance.id: utterance for utterance in usable}
        enrollments, tests = (
            [Side(side.name, tuple(known[u.id] for u in side.utterances if u.id in known)) for side in sides]
            for sides in (self.enrollments, self.tests)
        )
        enrolled, testable = (np.array([bool(side.utterances) for side in sides]) for sides in (enrollments, tests))
        return replace(self, enrollments=enrollments, tests=tests).select(enrolled[self.claims] & testable[self.tried])

    def of_one_recording(self) -> np.ndarray:
        """(trials,): whether the test side is, or is a copy of, a recording of the enrollment. Both are checked."""
        places = {utterance.id: place for place, utterance in enumerate(self.utterances)}
        tests = np.array([places[side.utterances[0].id] for side in self.tests], int)
        enrolling = np.array([places[u.id] for side in self.enrollments for u in side.utterances], int)
        sizes = np.array([len(side.utterances) for side in self.enrollments], int)
        starts = sizes.cumsum() - sizes
        found = np.zeros(len(self), bool)
        for turn in range(sizes.max(initial=0)):
            trials = np.flatnonzero(sizes[self.claims] > turn)
            pairs = np.stack([enrolling[starts[self.claims[trials]] + turn], tests[self.tried[trials]]], axis=1)
            found[trials] |= are_copies(self.utterances, pairs)
        return found

    def item(self, trial: int) -> Utterance:
        """A trial as an utterance of its own: the test side, with its claim."""
        enrollment, test = self.enrollments[self.claims[trial]], self.tests[self.tried[trial]]
        claim = Claim(enrollment.name, enrollment.speaker, bool(self.targets[trial]))
        return replace(test.utterances[0], id=f"{test.name} as {enrollment.name}", claim=claim)

    def with_spoofs(self, spoofs: Sequence[tuple[Utterance, Utterance]]) -> Self:
        """The list with each (recording, spoof) pair's spoof tried wherever its recording is a target's test."""
        places = {side.utterances[0].id: place for place, side in enumerate(self.tests)}
        claims = [self.claims[self.targets & (self.tried == places[source.id])] for source, _ in spoofs]
        return self._extended([spoof for _, spoof in spoofs], claims)

    def with_imitations(self, spoofs: Sequence[Utterance]) -> Self:
        """The list with each spoof tried against every enrollment of the speaker whom it imitates."""
        speakers = np.array([side.speaker for side in self.enrollments])
        return self._extended(spoofs, [np.flatnonzero(speakers == spoof.speaker) for spoof in spoofs])

    def _extended(self, tests: Sequence[Utterance], claims: Sequence[np.ndarray]) -> Self:
        if not tests:
            return self
        tried = len(self.tests) + np.repeat(np.arange(len(tests)), list(map(len, claims)))
        sides = [*self.tests, *(Side(test.id, (test,)) for test in tests)]
        columns = [self.claims, *claims], [self.tried, tried], [self.targets, np.zeros(len(tried), bool)]
        extended = type(self)(self.enrollments, sides, *map(np.concatenate, columns))
        return extended.select(np.ones(len(extended), bool))

    def sample(self, limit: int, labels: Sequence[str], seed: int, spared: Collection[str] = ()) -> list[int]:
        """Distinct trials, as `sample_trials` takes them, and none whose test side's id is `spared`."""
        distinct = np.unique(self.claims.astype(np.int64) * len(self.tests) + self.tried, return_index=True)[1]
        is_spared = np.array([side.utterances[0].id in spared for side in self.tests])
        free = distinct[~is_spared[self.tried[distinct]]]
        return sample_trials(free, self.targets, self.attacks, self.speakers[1], limit, labels, seed)


def sample_trials(
    trials: np.ndarray,
    targets: np.ndarray,
    attacks: np.ndarray,
    speakers: np.ndarray,
    limit: int,
    labels: Sequence[str],
    seed: int,
) -> list[int]:
    """Some of these `trials`, with the `labels` in turn, spread over speakers and over the kinds of spoof.

    A larger limit contains a smaller. `targets`, `attacks` and `speakers` are the columns of the whole list.
    """
    order = np.random.default_rng(derive_seed(seed, "trials")).permutation(trials)
    kinds = attacks[order]

    def queue(wanted: np.ndarray) -> list[int]:
        own = order[wanted]
        grouped = speakers[own].argsort(kind="stable")
        in_order, turns = speakers[own][grouped], np.empty(len(own), int)
        turns[grouped] = np.arange(len(own)) - np.searchsorted(in_order, in_order)
        return own[turns.argsort(kind="stable")][:limit].tolist()

    queues = {
        TARGET: queue(targets[order]),
        NONTARGET: queue(~targets[order] & (kinds == "")),
        SPOOF: in_turn(queue(kinds == kind) for kind in sorted(set(kinds.tolist()) - {""})),
    }
    return sorted(in_turn(queues[label] for label in labels)[:limit])


def draw_trials(corpus: Sequence[Utterance], speakers: int, each: int, across: bool, seed: int) -> Trials:
    """Every pair among `each` utterances of each of some speakers.

    With `across`, the utterances take their speaker's sessions in turn, and a pair from one session is no trial,
    unless no speaker has two sessions.
    """
    groups, chosen = by_speaker(shuffled(corpus, seed, "trials")), []
    for name in order_speakers(corpus, seed)[:speakers]:
        sessions: dict[str | None, list[Utterance]] = {}
        for utterance in groups[name]:
            sessions.setdefault(utterance.session if across else None, []).append(utterance)
        chosen += in_turn(sessions.values())[:each]
    chosen = by_id(chosen)
    who = np.unique([str(u.speaker) for u in chosen], return_inverse=True)[1]
    where = np.unique([str(u.session) for u in chosen], return_inverse=True)[1]
    first, second = np.triu_indices(len(chosen), 1)
    # Either side of a pair is the test as often as the other, whatever its name.
    claims, tried = np.where((first + second) % 2, (first, second), (second, first))
    targets = who[claims] == who[tried]
    one_session = targets & (where[claims] == where[tried])
    sides = [Side(utterance.id, (utterance,)) for utterance in chosen]
    wanted = ~one_session if across and (targets & ~one_session).any() else np.ones_like(targets)
    return Trials(sides, sides, claims, tried, targets).select(wanted)
