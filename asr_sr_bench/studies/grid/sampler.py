"""Drawing a grid's utterances from its corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.splits import assign_splits, spread, spread_both
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.session.session import say
from asr_sr_bench.studies.grid.spoofs import Spoofing
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.studies.grid.trial_sets import TrialChooser, TrialSet


@dataclass(frozen=True)
class Sampler:
    """Draws utterances that none of the models has trained on, so that all are tested on the same ones.

    A copy with other options checks no file, and gives no note, a second time.

    Attributes:
        spare: how many utterances are wanted beside the tested ones, by what they are for.
        spoofing: the spoofs that its attacks make, and those that they want to fit filters on.
    """

    options: BenchOptions
    corpus: list[Utterance]
    language: str | None
    models: Sequence[LoadedModel]
    checker: Checker
    spare: Mapping[str, int] = field(default_factory=dict)
    spoofing: Spoofing = field(default_factory=Spoofing)
    said: set[str] = field(default_factory=set)

    @property
    def fits(self) -> int:
        """How many untested utterances serve every purpose in `spare`."""
        return max(self.spare.values(), default=0)

    @property
    def background(self) -> set[str]:
        """The speakers who trained a model."""
        return {name for loaded in self.models for name in loaded.speakers}

    @cached_property
    def trials(self) -> TrialSet:
        screens = self.training_screens()
        found = TrialChooser(self.options, self.corpus, self.background, self.checker, screens, self.spoofing).choose()
        self.say_once(*found.notes, *(note for screen in screens for note in screen.notes()))
        return found

    def say_once(self, *notes: str) -> None:
        for note in notes:
            if note not in self.said:
                self.said.add(note)
                say(note)

    def training_screens(self) -> list[Screen]:
        return [Screen(f"trained {m.name}", m.seen, m.hashes, m.speakers) for m in self.models if m.seen]

    def divided(self) -> list[Utterance]:
        """The corpus, with the seeded splits if the test is to be on those."""
        data = self.options.data
        if self.options.test_on == "test_split":
            return assign_splits(self.corpus, data.seed, data.test_share, data.validation_share)
        return self.corpus

    def held_out(self) -> list[Utterance]:
        corpus = self.divided()
        return [u for u in corpus if u.split == "test"] or [u for u in corpus if u.split is None]

    def draw(
        self, pool: Sequence[Utterance], strangers: Sequence[Utterance] = (), more: Sequence[Screen] = ()
    ) -> tuple[list[Utterance], list[Utterance]]:
        """The utterances to test of each pool, which share the limit equally."""
        options, screens = self.options, [*self.training_screens(), *more]
        unseen = {utterance.id for utterance in (*pool, *strangers)}  # a limit leaves some files unread

        def usable(utterances: list[Utterance]) -> list[Utterance]:
            unseen.difference_update(utterance.id for utterance in utterances)
            whole = self.usable(utterances, screens)  # a cut clip would pass as new
            return self.checker.check([u.cut(options.cut_seconds) for u in whole]) if options.cut_seconds else whole

        chosen = spread_both(pool, strangers, options.limit, options.data.seed, usable)
        self.checker.finish()
        self.say_once(*(note for screen in screens for note in screen.notes(saw_all=not unseen)))
        require(
            any(chosen),
            f"No utterance of {options.data.root} is left to test: each one trained a model of this grid, enrolled a "
            "speaker, set the threshold, is marked for training, or is longer than max_seconds.",
        )
        return chosen

    def add_fitting(self, subject: Subject, candidates: Sequence[Utterance]) -> None:
        """Give the subject its spare utterances: no copy of a tested clip, and from other sessions if there are any."""
        if not self.fits:
            return
        tested, screens = subject.utterances, [Screen.of(subject.utterances, "is tested")]
        sessions, ids = {(u.speaker, u.session) for u in tested}, {u.id for u in tested}
        untested = [utterance for utterance in candidates if utterance.id not in ids]
        elsewhere = [utterance for utterance in untested if (utterance.speaker, utterance.session) not in sessions]
        if {u.speaker for u in elsewhere} == {u.speaker for u in untested}:
            pool, whose = elsewhere, "the tested speakers' other sessions"
        else:
            pool, whose = untested, "the tested speakers' other utterances"
        subject.fitting = spread(pool, self.fits, self.options.data.seed, lambda some: self.usable(some, screens))
        self.checker.finish()
        if {u.speaker for u in subject.fitting}.isdisjoint(u.speaker for u in tested):
            whose = "other speakers"
        subject.fitting_note = f"fitted on {whose}"

    def usable(self, utterances: list[Utterance], screens: Sequence[Screen] = ()) -> list[Utterance]:
        """The checked utterances that are sound, short enough and let through by the screens."""
        longest = (self.options.max_seconds or float("inf")) * SAMPLE_RATE
        return admitted([u for u in self.checker.check(utterances) if u.samples <= longest], screens)
