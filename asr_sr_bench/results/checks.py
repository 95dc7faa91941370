"""What a gate found: its checks, and the figures that they compare."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.comparison import Comparison, Pairs
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.wording import listed

Outcome = Literal["passed", "cannot tell", "failed"]

_LABELS = {"passed": "Met", "cannot tell": "Not shown", "failed": "Not met"}
_LABELS_OF_FIGURES = _LABELS | {"cannot tell": "Perhaps worse than the baseline", "failed": "Worse than the baseline"}


@dataclass(frozen=True, eq=False)
class Figure:
    """One measure on one side of a cell, with the baseline's errors and the candidate's.

    Attributes:
        examples: some items whose errors rose, the worst first, each in one line.
    """

    cell: Cell
    side: Side
    measure: Measure
    pairs: Pairs
    examples: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"clean {self.measure.title}" if self.side == "clean" else self.measure.title

    def value(self, error_rate: float) -> float:
        """The figure as results.csv has it."""
        return 1 - error_rate if self.measure.higher_is_better else error_rate


@dataclass(frozen=True)
class Check:
    """One thing that a gate looked at.

    Attributes:
        name: what has to hold, such as "clean WER is no worse".
        clip_lines: for a check that did not pass, the clips that show it, each in one line.
        figure, comparison: for a check against the baseline.
        side: "clean" if it looked only at the cell's clean audio.
    """

    cell: str
    name: str
    outcome: Outcome
    finding: str
    clip_lines: Sequence[str] = ()
    figure: Figure | None = field(default=None, repr=False)
    comparison: Comparison | None = field(default=None, repr=False)
    side: Side = "adversarial"

    @property
    def is_blind(self) -> bool:
        """Whether it passed a figure that may be worse, and that could not have failed."""
        test = self.comparison
        if test is None or self.outcome != "passed":
            return False
        return test.least_seen is None and (test.rise.high is None or test.rise.high > 0)

    @property
    def label(self) -> str:
        """Its outcome, in words that lead to its `subject`."""
        return (_LABELS_OF_FIGURES if self.figure else _LABELS)[self.outcome]

    @property
    def subject(self) -> str:
        return self.figure.title if self.figure else self.name


@dataclass(frozen=True)
class Gate:
    """A gate's checks and their outcome.

    >>> Gate([Check("whisper", "clean_wer <= 0.1", "failed", "clean_wer is 0.2")]).sentence
    'The gate failed. Not met: clean_wer <= 0.1.'

    Attributes:
        requirements: what the user asked for, each in a few words.
        summary: Markdown that gives each figure, and what got worse.
    """

    checks: list[Check]
    notes: list[str] = field(default_factory=list)
    requirements: Sequence[str] = ()
    summary: str = ""

    @property
    def outcome(self) -> Outcome:
        outcomes = {check.outcome for check in self.checks}
        if "failed" in outcomes:
            return "failed"
        return "passed" if outcomes == {"passed"} else "cannot tell"

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def deciding(self) -> list[Check]:
        """The checks that gave it its outcome."""
        outcome = self.outcome
        return [check for check in self.checks if check.outcome == outcome]

    @property
    def reach(self) -> str:
        """What a pass against a baseline could have missed, in a sentence or two."""
        tests = [(check.subject, check.comparison.least_seen) for check in self.checks if check.comparison]
        seen, sentences = [(least, title) for title, least in tests if least], []
        if seen:
            least, title = max(seen)
            sentences.append(f"The test could have missed a loss of about {100 * least:.0f} points in the {title}.")
        if blind := sum(check.is_blind for check in self.checks):
            sentences.append(f"For {blind} of the {len(tests)} figures, it has too few clips to catch any loss.")
        return " ".join(sentences)

    @property
    def sentence(self) -> str:
        """Its outcome for a summary or a card. It names no folder and no clip."""
        if self.passed:
            return f"The gate passed: {listed(self.requirements)}. {self.reach}".strip()
        sentences = ["The gate cannot tell whether this model is good enough."]
        if self.outcome == "failed":
            sentences = ["The gate failed."]
        for label, own in group(self.deciding, lambda check: check.label).items():
            sentences.append(f"{label}: {listed(check.subject for check in own)}.")
        return " ".join(sentences)
