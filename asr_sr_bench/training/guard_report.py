"""What the guard found, as guard.json holds it and as the end of a training shows it."""

from typing import Literal, Self

import pydantic

from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.comparison import Comparison


class Change(pydantic.BaseModel):
    """One error rate of the original and of the trained model, on the same `n` items. `interval` is its change's."""

    condition: str
    measure: str
    n: int
    before: float
    after: float
    interval: tuple[float, float]
    verdict: Literal["better", "worse", "no clear change"] = "no clear change"

    @classmethod
    def of(cls, condition: str, measure: str, found: Comparison) -> Self:
        rates = {"n": found.n, "before": found.before, "after": found.after, "interval": found.interval}
        return cls.model_validate({"condition": condition, "measure": measure, **rates})

    def row(self) -> dict[str, str]:
        low, high = (100 * end for end in self.interval)
        return {
            "condition": self.condition,
            "measure": self.measure,
            "n": str(self.n),
            "before": f"{self.before:.1%}",
            "after": f"{self.after:.1%}",
            "change in points (95%)": f"{100 * (self.after - self.before):+.1f} ({low:+.1f} to {high:+.1f})",
            "verdict": self.verdict,
        }


class GuardReport(pydantic.BaseModel):
    """The guard's verdict on one set of weights. For example, `GuardReport.model_validate_json(text).accepted`.

    Attributes:
        share: of the way from the original weights to the trained ones.
        tolerance: the rise of an error rate that is let through.
        subject, caveat: what it was judged on, and what a reader has to know of that.
        changes: the clean audio's first. There are none if the model gave no answers.
        advice: on putting it in the original's place.
    """

    share: float
    tolerance: float
    subject: str
    caveat: str
    changes: list[Change]
    advice: list[str] = []

    @property
    def harms(self) -> bool:
        return any(change.verdict == "worse" for change in self.changes)

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def accepted(self) -> bool:
        return not self.harms and any(change.verdict == "better" for change in self.changes)

    @property
    def verdict(self) -> str:
        limit = f"guard.tolerance={self.tolerance:g}"
        weights = "The trained weights"
        if self.share < 1:
            weights = f"After a slide back to {self.share:.0%} of the training, the weights"
        if self.accepted:
            return f"{weights} gain, and on clean audio they are within {limit}."
        if self.changes and not self.harms:
            return f"{weights} gain nothing beyond chance."
        return f"The trained weights are worse than the original's by more than {limit}, however far they slide back."

    def chapter(self) -> Chapter:
        table = Table("guard", f"On {self.subject}", [change.row() for change in self.changes])
        text = "\n".join(filter(None, [self.verdict, self.caveat, *self.advice]))
        return Chapter("guard", "Before and after", text, [table])
