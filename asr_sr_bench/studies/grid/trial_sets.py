"""For task=trials: the list, the trials that set the threshold, and those that get a record each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.copies import Screen, admitted, find_copies
from asr_sr_bench.data.labels import NONTARGET, SPOOF, TARGET
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import shuffled
from asr_sr_bench.data.trial_lists import read_trials
from asr_sr_bench.data.trials import Trials, draw_trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.grouping import group
from asr_sr_bench.session.corpus import require_speakers
from asr_sr_bench.studies.grid.spoofs import Spoofing

MOST_RECORDS = 2000
"""The trials that get a record without a `limit`. Each is attacked, and the whole list's figures need none."""
ERRORS_TO_TRUST = 30
LABELS = {
    "all": (TARGET, NONTARGET, SPOOF),
    "enrolled": (TARGET,),
    "imposters": (NONTARGET, SPOOF),
    "spoofs": (SPOOF,),
}
"""The labels of the trials that are sampled, by `enrollment.sources`."""
_DRAWN_SPEAKERS = 200


@dataclass(frozen=True)
class TrialSet:
    """A trial list, divided for the threshold and sampled for attacks.

    Attributes:
        whole: the list. Its EER and least cost need no threshold, so they cover all of it.
        development, judged: the trials that set the threshold, and those of other speakers, which are judged at it.
        chosen: indices into `judged`: the trials that are attacked, and get a record.
        notes: what the user has to know.
        kinds: the labels of the trials that are wanted.
        caveats: what makes its figures mean less.
        spare: spoofed trials whose test sides get no record, so that filters can be fitted on them.
    """

    whole: Trials
    development: Trials | None
    judged: Trials
    chosen: list[int]
    notes: list[str]
    kinds: Sequence[str]
    caveats: Sequence[str] = ()
    spare: Sequence[Utterance] = ()

    @property
    def identity(self) -> list[str | None]:
        return [part.identity if part else None for part in (self.whole, self.development, self.judged)]

    @cached_property
    def utterances(self) -> list[Utterance]:
        both = [*self.whole.utterances, *(self.development.utterances if self.development else ())]
        return list({utterance.id: utterance for utterance in both}.values())


@dataclass
class TrialChooser:
    """Reads or draws a list, divides it for the threshold, adds the spoofs that attacks make, and samples it.

    Attributes:
        background, screens: the speakers who trained a model, and what knows the audio that did.
        notes, caveats: what the steps have found so far, as `TrialSet` has them.
    """

    options: BenchOptions
    corpus: list[Utterance]
    background: set[str]
    checker: Checker
    screens: Sequence[Screen]
    spoofing: Spoofing
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def choose(self) -> TrialSet:
        data, wanted = self.options.data, self.options.enrollment
        whole = self._listed(data.trials) if data.trials else self._drawn()
        self.notes.insert(0, _summary(whole))
        development, judged = self._divided(whole)
        if development:
            self.caveats += too_few_for(wanted.far, int(development.non_targets.sum()))
        if self.spoofing.spoofers:
            whole, judged = self._with_made_spoofs(whole, judged)
        kinds = LABELS[wanted.sources]
        spared = self.spoofing.spared([side.utterances[0] for side in judged.select(judged.spoofs).tests], data.seed)
        chosen = judged.sample(self.options.limit or MOST_RECORDS, kinds, data.seed, spared)
        require(
            chosen,
            f"enrollment.sources={wanted.sources} leaves no trial to test. To make spoofs, add copy_synthesis to "
            "attacks.",
        )
        if len(chosen) < len(judged) and not self.options.limit:
            self.notes.append("Attacks and utterances.csv cover a sample of the trials, whose size limit= sets.")
        return TrialSet(whole, development, judged, chosen, self.notes, kinds, self.caveats, _spare(judged, spared))

    def _listed(self, path: Path) -> Trials:
        whole = self._usable(read_trials(path.expanduser(), self.corpus, self.options.data.enrollments), path)
        if known := self.background & {utterance.speaker for utterance in whole.utterances}:
            self.caveats.append(f"{len(known)} speakers of the list trained a model, which flatters it")
        return whole

    def _drawn(self) -> Trials:
        require_speakers([utterance for utterance in self.corpus if not utterance.spoof])
        testable = [utterance for utterance in self.corpus if utterance.split == "test"] or self.corpus
        free = [u for u in testable if u.speaker not in self.background and u.role != "background"]
        require(free, "Every speaker of the corpus trained a model, so no trials can be drawn. Give other speakers.")
        drawn, copies = _draw_without_copies(self.options, [u for u in free if not u.spoof], self.checker)
        drawn = self._with_imitations(drawn, [u for u in free if u.spoof])
        if copies:
            copy = min(copies)
            self.notes.append(f"Left out {len(copies)} copies of other recordings: {copy}, for one, is {copies[copy]}.")
        whole = self._usable(drawn, self.options.data.root)
        sides = zip(whole.claims[whole.targets], whole.tried[whole.targets], strict=True)
        if all(whole.enrollments[a].utterances[0].session == whole.tests[b].utterances[0].session for a, b in sides):
            self.caveats.append("the two sides of a target trial may be from one session, which flatters a model")
        return whole

    def _with_imitations(self, drawn: Trials, spoofs: Sequence[Utterance]) -> Trials:
        """The trials, with as many spoofs of each kind for a speaker as the speaker has recordings."""
        speakers = {side.speaker for side in drawn.enrollments}
        kept = [spoof for spoof in shuffled(spoofs, self.options.data.seed, "trials") if spoof.speaker in speakers]
        if len(kept) < len(spoofs):
            self.notes.append(f"Left out {len(spoofs) - len(kept)} spoofs that imitate none of the trials' speakers.")
        kinds = group(kept, lambda spoof: (spoof.speaker, spoof.spoof)).values()
        return drawn.with_imitations([spoof for own in kinds for spoof in own[: self.options.enrollment.utterances]])

    def _usable(self, trials: Trials, name: Path | None) -> Trials:
        checked = self.checker.check(trials.utterances)
        self.checker.finish()
        kept = trials.restricted(admitted(checked, self.screens))
        if lost := len(trials) - len(kept):
            self.notes.append(f"Left out {lost} trials of {name}, whose audio is unusable or trained a model.")
        alike = kept.of_one_recording()
        if alike.any():
            self.notes.append(
                f"Left out {alike.sum()} trials of {name} that have one recording, or copies of it, on both sides, "
                f"such as {kept.item(int(alike.argmax())).id}."
            )
            kept = kept.select(~alike)
        require(_has_both(kept), f"{name} must have both target and non-target trials that can be tested.")
        return kept

    def _divided(self, whole: Trials) -> tuple[Trials | None, Trials]:
        """The trials that set the threshold, unless that is given, and those that are judged at it."""
        data, wanted = self.options.data, self.options.enrollment
        if wanted.threshold is not None:
            return None, whole
        if data.dev_trials:
            listed = read_trials(data.dev_trials.expanduser(), self.corpus, data.enrollments)
            development = self._usable(listed.select(~listed.spoofs), data.dev_trials)
            if shared := {u.id for u in development.utterances} - {u.id for u in _unshared(development, whole)}:
                raise UserError(
                    f"{data.dev_trials} shares {len(shared)} recordings with the trials that are tested, as they are "
                    f"or as copies: {min(shared)}, for one. Take their trials out of one list."
                )
            return development, whole
        development, judged = _divide(whole, wanted.calibration_share, data.seed)
        speakers = len({utterance.speaker for utterance in development.utterances})
        self.notes.append(
            f"The threshold is set on the {len(development)} trials among {speakers} of the speakers, and "
            f"FAR and FRR are of the {len(judged)} among the others. The remaining "
            f"{len(whole) - len(development) - len(judged)} count only in figures of the whole list, such as its EER. "
            f"To judge all {len(whole)}, set the threshold on another list: data.dev_trials=FILE."
        )
        if (targets := development.targets.sum()) < ERRORS_TO_TRUST:
            self.notes.append(f"That threshold is rough, since only {targets} of its trials are targets.")
        return development, judged

    def _with_made_spoofs(self, whole: Trials, judged: Trials) -> tuple[Trials, Trials]:
        """Both lists, with spoofs that the attacks make from the judged targets' test sides."""
        sources = [side.utterances[0] for side in judged.select(judged.targets).tests]
        made = self.spoofing.made(sources, self.options, list)
        checked = {spoof.id: spoof for spoof in self.checker.check([spoof for _, spoof in made])}
        self.checker.finish()
        made = [(source, checked[spoof.id]) for source, spoof in made if spoof.id in checked]
        self.caveats += self.spoofing.notes
        spoofed = judged.with_spoofs(made)
        self.notes.append(f"Attacks add {len(spoofed) - len(judged)} spoofed trials, made from the list's recordings.")
        return spoofed if judged is whole else whole.with_spoofs(made), spoofed


def _summary(whole: Trials) -> str:
    spoofs = f" and {whole.spoofs.sum()} spoofs" if whole.spoofs.any() else ""
    targets = f"{whole.targets.sum()} of them targets"
    return f"{len(whole)} trials, {targets}{spoofs}, over {len(whole.utterances)} recordings."


def _spare(judged: Trials, spared: set[str]) -> list[Utterance]:
    """One trial for each of the test sides that have these ids."""
    firsts = np.unique(judged.tried, return_index=True)[1].tolist()
    return [judged.item(n) for n in firsts if judged.tests[judged.tried[n]].utterances[0].id in spared]


def too_few_for(far: float | None, non_targets: int) -> list[str]:
    """The caveat of a threshold that is set for a FAR on too few non-targets, if it is."""
    if far is None or non_targets >= ERRORS_TO_TRUST / far:
        return []
    return [f"a FAR of {far:g} needs {ERRORS_TO_TRUST / far:.0f} non-targets to set it, and has {non_targets}"]


def _draw_without_copies(
    options: BenchOptions, corpus: Sequence[Utterance], checker: Checker
) -> tuple[Trials, dict[str, str]]:
    """Trials among distinct recordings, and the copies whose places others took, each with its original's id."""
    wanted = options.enrollment
    speakers, across = wanted.speakers or _DRAWN_SPEAKERS, wanted.sessions == "across"
    copies: dict[str, str] = {}
    while True:
        distinct = [utterance for utterance in corpus if utterance.id not in copies]
        trials = draw_trials(distinct, speakers, wanted.utterances, across, options.data.seed)
        more = find_copies(checker.check(trials.utterances))
        if not more:
            return trials, copies
        copies |= more


def _unshared(development: Trials, judged: Trials) -> list[Utterance]:
    """The development utterances that are no judged recording, nor a copy of one."""
    return admitted(development.utterances, [Screen.of(judged.utterances, "is judged")])


def _divide(whole: Trials, share: float, seed: int) -> tuple[Trials, Trials]:
    with_targets = {side.speaker for side in whole.select(whole.targets).tests}
    order = order_speakers(whole.utterances, seed)
    able = [name for name in order if name in with_targets]
    spared = set(able[: max(2, round(share * len(able)))])
    development, judged = whole.among(spared), whole.among(set(order) - spared)
    development = development.select(~development.spoofs)
    if len(development):  # one recording may lie under two speakers' names
        development = development.restricted(_unshared(development, judged))
    require(
        share and _has_both(development) and _has_both(judged),
        f"The trials' {len(order)} speakers are too few to set the threshold on some and test the others. Give "
        "enrollment.threshold= or data.dev_trials=.",
    )
    return development, judged


def _has_both(trials: Trials) -> bool:
    return 0 < trials.targets.sum() < len(trials)
