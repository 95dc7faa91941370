"""For task=trials: the list, the trials that set the threshold, and those that get a record each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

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
"""Without a `limit`. The figures of the whole list need no records, and each record is attacked."""
ERRORS_TO_TRUST = 30
LABELS = {
    "all": (TARGET, NONTARGET, SPOOF),
    "enrolled": (TARGET,),
    "imposters": (NONTARGET, SPOOF),
    "spoofs": (SPOOF,),
}
"""Of the trials that are sampled, by `enrollment.sources`."""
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


def choose_trials(
    options: BenchOptions,
    corpus: list[Utterance],
    background: set[str],
    checker: Checker,
    screens: Sequence[Screen],
    spoofing: Spoofing,
) -> TrialSet:
    """`background` are the speakers who trained a model, and `screens` know the audio that did."""
    data, wanted, notes, caveats = options.data, options.enrollment, [], []

    def usable(trials: Trials, name: object) -> Trials:
        checked = checker.check(trials.utterances)
        checker.finish()
        kept = trials.restricted(admitted(checked, screens))
        if len(kept) < len(trials):
            notes.append(
                f"Left out {len(trials) - len(kept)} trials of {name}, whose audio is unusable or trained a model."
            )
        alike = kept.of_one_recording()
        if alike.any():
            notes.append(
                f"Left out {alike.sum()} trials of {name} that have one recording, or copies of it, on both sides, "
                f"such as {kept.item(int(alike.argmax())).id}."
            )
            kept = kept.select(~alike)
        require(_has_both(kept), f"{name} must have both target and non-target trials that can be tested.")
        return kept

    if data.trials:
        whole = usable(read_trials(data.trials.expanduser(), corpus, data.enrollments), data.trials)
        known = background & {utterance.speaker for utterance in whole.utterances}
        if known:
            caveats.append(f"{len(known)} speakers of the list trained a model, which flatters it")
    else:
        require_speakers([utterance for utterance in corpus if not utterance.spoof])
        testable = [utterance for utterance in corpus if utterance.split == "test"] or corpus
        free = [u for u in testable if u.speaker not in background and u.role != "background"]
        require(free, "Every speaker of the corpus trained a model, so no trials can be drawn. Give other speakers.")
        drawn, copies = _draw_without_copies(options, [u for u in free if not u.spoof], checker)
        drawn = _with_imitations(options, drawn, [u for u in free if u.spoof], notes)
        if copies:
            copy = min(copies)
            notes.append(f"Left out {len(copies)} copies of other recordings: {copy}, for one, is {copies[copy]}.")
        whole = usable(drawn, data.root)
        sides = zip(whole.claims[whole.targets], whole.tried[whole.targets], strict=True)
        if all(whole.enrollments[a].utterances[0].session == whole.tests[b].utterances[0].session for a, b in sides):
            caveats.append("the two sides of a target trial may be from one session, which flatters a model")

    development, judged = None, whole
    if data.dev_trials and wanted.threshold is None:
        listed = read_trials(data.dev_trials.expanduser(), corpus, data.enrollments)
        development = usable(listed.select(~listed.spoofs), data.dev_trials)
        shared = {u.id for u in development.utterances} - {u.id for u in _unshared(development, whole)}
        if shared:
            raise UserError(
                f"{data.dev_trials} shares {len(shared)} recordings with the trials that are tested, as they are or as "
                f"copies: {min(shared)}, for one. Take their trials out of one list."
            )
    elif wanted.threshold is None:
        development, judged = _divide(whole, wanted.calibration_share, data.seed)
        speakers = len({utterance.speaker for utterance in development.utterances})
        notes.append(
            f"The threshold is set on the {len(development)} trials among {speakers} of the speakers, and "
            f"FAR and FRR are of the {len(judged)} among the others. data.dev_trials= would spare them."
        )
    if development:
        caveats += too_few_for(wanted.far, int(development.non_targets.sum()))
    if spoofing.spoofers:
        sources = [side.utterances[0] for side in judged.select(judged.targets).tests]
        made = spoofing.made(sources, options, list)
        checked = {spoof.id: spoof for spoof in checker.check([spoof for _, spoof in made])}
        checker.finish()
        made = [(source, checked[spoof.id]) for source, spoof in made if spoof.id in checked]
        is_divided, judged = judged is not whole, judged.with_spoofs(made)
        whole = whole.with_spoofs(made) if is_divided else judged
        caveats += spoofing.notes
    kinds = LABELS[wanted.sources]
    spared = spoofing.spared([side.utterances[0] for side in judged.select(judged.spoofs).tests], data.seed)
    chosen = judged.sample(options.limit or MOST_RECORDS, kinds, data.seed, spared)
    require(
        chosen,
        f"enrollment.sources={wanted.sources} leaves no trial to test. To make spoofs, add copy_synthesis to attacks.",
    )
    spoofs = f" and {whole.spoofs.sum()} spoofs" if whole.spoofs.any() else ""
    summary = (
        f"{len(whole)} trials, {whole.targets.sum()} of them targets{spoofs}, over {len(whole.utterances)} recordings"
    )
    sampled = "; limit= sets how many get a record and are attacked." if len(chosen) < len(judged) else "."
    return TrialSet(
        whole, development, judged, chosen, [summary + sampled, *notes], kinds, caveats, _spare(judged, spared)
    )


def _with_imitations(options: BenchOptions, drawn: Trials, spoofs: Sequence[Utterance], notes: list[str]) -> Trials:
    """With as many spoofs of each kind for a speaker as the speaker has recordings."""
    speakers = {side.speaker for side in drawn.enrollments}
    imitations = [spoof for spoof in shuffled(spoofs, options.data.seed, "trials") if spoof.speaker in speakers]
    if len(imitations) < len(spoofs):
        notes.append(f"Left out {len(spoofs) - len(imitations)} spoofs that imitate none of the trials' speakers.")
    kinds = group(imitations, lambda spoof: (spoof.speaker, spoof.spoof)).values()
    return drawn.with_imitations([spoof for own in kinds for spoof in own[: options.enrollment.utterances]])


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
