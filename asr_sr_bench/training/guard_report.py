"""What the guard found, as guard.json holds it and as the end of a training shows it."""

import pydantic

from asr_sr_bench.results.before_after import Change
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.wording import in_points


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
        return any(change.is_worse for change in self.changes)

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def accepted(self) -> bool:
        return not self.harms and any(change.direction == "clearly better" for change in self.changes)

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
        table = Table("guard", f"On {self.subject}", [_row(change) for change in self.changes])
        text = "\n".join(filter(None, [self.verdict, self.caveat, *self.advice]))
        return Chapter("guard", "Before and after", text, [table])


def _row(change: Change) -> dict[str, str]:
    return {
        "condition": change.condition,
        "measure": change.measure,
        "n": str(change.n),
        "before": f"{change.before:.1%}",
        "after": f"{change.after:.1%}",
        "change in points (95%)": in_points(change.rise),
        "verdict": change.direction,
        "Note": change.remark,
    }
