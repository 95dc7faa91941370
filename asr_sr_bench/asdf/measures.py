"""ASDF's ten metrics, the same rates over determinable texts, and what round 2 gained."""

from collections.abc import Iterable
from dataclasses import dataclass

from asr_sr_bench.asdf.cases import Case, Verdict

PUBLISHED_GAIN = 0.223


@dataclass(frozen=True)
class Tally:
    """Counts over some texts. Rates are None where there is nothing to divide by.

    Attributes:
        texts: those that at least two recognisers answered, indeterminable ones included.
        cases: their answers, which is texts × recognisers when there are no errors.
        errors: answers that are missing, on any of the texts.
    """

    texts: int = 0
    failed_texts: int = 0
    determinable_texts: int = 0
    cases: int = 0
    failed_cases: int = 0
    determinable_cases: int = 0
    errors: int = 0

    @property
    def failed_text_rate(self) -> float | None:
        return _ratio(self.failed_texts, self.texts)

    @property
    def failed_case_rate(self) -> float | None:
        return _ratio(self.failed_cases, self.cases)

    @property
    def determinable_failed_text_rate(self) -> float | None:
        return _ratio(self.failed_texts, self.determinable_texts)

    @property
    def determinable_failed_case_rate(self) -> float | None:
        return _ratio(self.failed_cases, self.determinable_cases)


def tally(verdicts: Iterable[Verdict], transformation: str) -> Tally:
    own = [verdict for verdict in verdicts if verdict.text.transformation == transformation]
    cases = [case for verdict in own for case in verdict.cases.values()]
    return Tally(
        texts=sum(verdict.label is not None for verdict in own),
        failed_texts=sum(verdict.label is Case.FAILED for verdict in own),
        determinable_texts=sum(verdict.determinable for verdict in own),
        cases=len(cases),
        failed_cases=cases.count(Case.FAILED),
        determinable_cases=len(cases) - cases.count(Case.INDETERMINABLE),
        errors=sum(answer.error is not None for verdict in own for answer in verdict.transcribed.answers.values()),
    )


def ten_metrics(corpus: Tally, transformed: Tally) -> dict[str, float]:
    """ASDF's metrics, under its names. Its "percentages" are fractions to 3 places, and 0 with no texts."""
    metrics: dict[str, float] = {}
    for name, counts in (("corpus", corpus), ("transformed", transformed)):
        metrics |= {
            f"total_{name}_text": counts.texts,
            f"total_{name}_failed_text": counts.failed_texts,
            f"total_{name}_failed_cases": counts.failed_cases,
            f"{name}_failed_text_percentage": round(counts.failed_text_rate or 0, 3),
            f"{name}_failed_cases_percentage": round(counts.failed_case_rate or 0, 3),
        }
    return metrics


def rate_gain(corpus: Tally, transformed: Tally) -> float | None:
    """The relative rise in the share of texts that fail, from round 1 to round 2."""
    before, after = corpus.failed_text_rate, transformed.failed_text_rate
    return after / before - 1 if before and after is not None else None


def count_gain(corpus: Tally, transformed: Tally) -> float | None:
    """The failed texts that round 2 adds, as a share of those of round 1."""
    return _ratio(transformed.failed_texts, corpus.failed_texts)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
