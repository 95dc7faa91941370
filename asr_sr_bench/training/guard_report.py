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

    @property
    def _gains(self) -> int:
        return sum(change.direction == "clearly better" for change in self.changes)

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def accepted(self) -> bool:
        return not self.harms and self._gains > 0

    @property
    def verdict(self) -> str:
        limit = f"guard.tolerance={self.tolerance:g}"
        model = "The new model"
        if self.share < 1:
            model = f"After a slide back to {self.share:.0%} of its training, the new model"
        if self.accepted:
            gains = f"is clearly better in {self._gains} of {len(self.changes)} conditions"
            return f"{model} {gains}. Its clean errors are within {limit} of the original's."
        if self.changes and not self.harms:
            return f"{model} gains nothing beyond chance."
        return f"The new model is worse than the original by more than {limit}, however far its weights slide back."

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
