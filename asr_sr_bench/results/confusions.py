"""What goes wrong in a cell's transcripts: word by word, and for each key term and number. It is of the first draw."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import WER, Measure
from asr_sr_bench.metrics.alignment import confused_words
from asr_sr_bench.metrics.key_terms import Hearing, Mismatch, hear_numbers, hear_terms
from asr_sr_bench.results.grouping import attacked, group, on_corpus
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import system_of

_STAND_INS = 3


def has_word_errors(result: CellResult) -> bool:
    """Whether it has a WER on a corpus."""
    return on_corpus(result) and result.estimate(WER, "adversarial") is not None


def worst_cells(results: Sequence[CellResult], measure: Measure) -> list[CellResult]:
    """For each system, the cell in which the measure is worst. An attack counts only where nothing else was run."""
    column = measure.column("adversarial")
    by_system = group((result for result in results if column in result.row), lambda result: system_of(result.cell))
    return [max(own, key=lambda result: (not attacked(result), result.row[column])) for own in by_system.values()]


def confusions(result: CellResult) -> Counter[tuple[str, str]]:
    """How often each word was heard as each other. The first is empty for an added word, and the second for a lost one.

    Example:
        (said, heard), count = confusions(load_run("runs/calls").results[0]).most_common(1)[0]
    """
    records = result.judged if has_word_errors(result) else []
    wrong = (record for record in records if WER.errors(record, "adversarial"))
    language = result.cell.language
    return Counter(pair for record in wrong for pair in confused_words(record["label"], record["prediction"], language))


def confusion_rows(result: CellResult) -> Iterator[Row]:
    """Its rows of confusions.csv, the commonest first."""
    columns = result.cell.columns
    for (said, heard), count in confusions(result).most_common():
        yield {"reference": said, "heard": heard, "count": count, **columns}


@dataclass
class TermErrors:
    """One key term or number in one cell.

    Attributes:
        misses: each with the key of its item.
    """

    name: str
    said: int = 0
    false: int = 0
    misses: list[tuple[str, Mismatch]] = field(default_factory=list)

    @property
    def heard_as(self) -> str:
        """The commonest words in its place, as in: “war for in” (2); nothing (1)."""
        counts = Counter(f"“{miss.instead}”" if miss.instead else "nothing" for _, miss in self.misses)
        return "; ".join(f"{words} ({count})" for words, count in counts.most_common(_STAND_INS))


def term_errors(result: CellResult) -> list[TermErrors]:
    """The key terms that were said or written, the worst first."""
    return _errors(result, partial(hear_terms, result.cell.key_terms)) if result.cell.key_terms else []


def unsaid_terms(result: CellResult) -> Iterator[str]:
    """The key terms that no reference has. One that only spells an earlier term in another way is counted as that."""
    terms, said = result.cell.key_terms, {term.name for term in term_errors(result) if term.said}
    for term in (term for term in terms if term not in said):
        alone = hear_terms(terms, term, term, result.cell.language).said
        if term in alone or not alone:
            yield term


def number_errors(result: CellResult) -> list[TermErrors]:
    """The numbers that were said or written, the worst first."""
    return _errors(result, hear_numbers)


def term_rows(result: CellResult) -> Iterator[Row]:
    """Its rows of term_errors.csv."""
    columns = result.cell.columns
    for term in term_errors(result):
        counts = {"occurrences": term.said, "missed": len(term.misses), "false": term.false}
        yield {"term": term.name, **counts, "heard_as": term.heard_as, **columns}


def _errors(result: CellResult, hear: Callable[[str, str, str], Hearing]) -> list[TermErrors]:
    found: dict[str, TermErrors] = {}

    def entry(name: str) -> TermErrors:
        return found.setdefault(name, TermErrors(name))

    for item, record in result.judged_by_item.items() if has_word_errors(result) else ():
        hearing = hear(record["label"], record["prediction"], result.cell.language)
        for name in hearing.said:
            entry(name).said += 1
        for miss in hearing.missed:
            entry(miss.name).misses.append((item, miss))
        for false in hearing.false:
            entry(false.name).false += 1
    return sorted(found.values(), key=lambda term: (-len(term.misses) - term.false, term.false, term.said, term.name))
