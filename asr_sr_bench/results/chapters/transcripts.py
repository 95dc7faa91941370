"""What recognisers get wrong: key terms, numbers, and the kinds of word error."""

from collections.abc import Iterator, Sequence
from itertools import islice

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import WER, Measure
from asr_sr_bench.measures.key_terms import FALSE_KEY_TERMS, FALSE_NUMBERS, KEY_TERMS, NUMBERS
from asr_sr_bench.measures.word_errors import KINDS_OF_ERROR
from asr_sr_bench.results.chapters.columns import cell_table, counts, rates
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.confusions import (
    TermErrors,
    confusions,
    has_word_errors,
    number_errors,
    term_errors,
    unsaid_terms,
    worst_cells,
)
from asr_sr_bench.results.grouping import distinct
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import condition_of, counted, system_of

_MOST_ROWS, _MOST_NAMED = 10, 10
_TERMS = (
    "A term is missed unless all of it is heard in its place. It is false where it is written and was not said. Both "
    "rates are out of the terms in the references."
)
_ERRORS = (
    "The three kinds of error add up to the WER. A number is missed unless all of it is heard, and false where it is "
    "written and was not said. The words are those of each system's worst condition; confusions.csv has them all."
)


def key_terms(results: Sequence[CellResult]) -> Chapter:
    """The rates of every cell, and each system's worst terms. An anonymous run has no terms, and so only the rates."""
    own = [result for result in distinct(results) if KEY_TERMS in result.cell.declared.shown and result.has_figures]
    rows = [(result, _class_row(result, KEY_TERMS, FALSE_KEY_TERMS, "Terms said")) for result in own]
    tables = [cell_table("key terms", "Key terms", rows)]
    tables += [_worst("terms", "Term", result, term_errors(result)) for result in worst_cells(own, KEY_TERMS)]
    return Chapter("key_terms", "Key terms", " ".join([_TERMS, *_coverage(own)]), tables)


def what_goes_wrong(results: Sequence[CellResult]) -> Chapter:
    """The kinds of error in every cell, and each system's commonest confusions and worst numbers."""
    own = list(filter(has_word_errors, distinct(results)))
    kinds = [(result, rates(result, [WER, *KINDS_OF_ERROR]) | counts(result)) for result in own]
    with_numbers = [result for result in own if result.estimate(NUMBERS, "adversarial")]
    numbers = [(result, _class_row(result, NUMBERS, FALSE_NUMBERS, "Numbers said")) for result in with_numbers]
    tables = [cell_table("kinds of error", "Kinds of error", kinds), *map(_commonest, worst_cells(own, WER))]
    tables.append(cell_table("numbers", "Numbers", numbers))
    tables += [_worst("numbers", "Number", result, number_errors(result)) for result in worst_cells(own, NUMBERS)]
    return Chapter("what_goes_wrong", "What goes wrong", _ERRORS, tables)


def _class_row(result: CellResult, missed: Measure, false: Measure, heading: str) -> Row:
    return rates(result, [missed, false]) | {heading: round(sum(map(missed.size, result.judged)))}


def _coverage(results: Sequence[CellResult]) -> Iterator[str]:
    """A term that no reference has may be misspelt."""
    for terms, result in {tuple(result.cell.key_terms): result for result in results}.items():
        if terms:
            said = sum(bool(term.said) for term in term_errors(result))
            yield f"The references have {said:,} of the {counted(len(terms), 'term')}."
        if unsaid := [f"“{term}”" for term in islice(unsaid_terms(result), _MOST_NAMED + 1)]:
            more = ", and more" if len(unsaid) > _MOST_NAMED else ""
            yield f"None has {', '.join(unsaid[:_MOST_NAMED])}{more}."


def _about(result: CellResult) -> str:
    return f"{system_of(result.cell)} {condition_of(result)}"


def _worst(kind: str, heading: str, result: CellResult, terms: Sequence[TermErrors]) -> Table:
    wrong = [term for term in terms if term.misses or term.false][:_MOST_ROWS]
    rows: list[Row] = [
        {heading: term.name, "Said": term.said, "Missed": len(term.misses), "False": term.false}
        | {"Heard as": term.heard_as}
        for term in wrong
    ]
    return Table(f"worst {kind} {system_of(result.cell)}", f"The worst {kind} of {_about(result)}", rows)


def _commonest(result: CellResult) -> Table:
    rows = [
        {"Said": said or "(nothing)", "Heard": heard or "(nothing)", "Times": count}
        for (said, heard), count in confusions(result).most_common(_MOST_ROWS)
    ]
    return Table(f"confusions {system_of(result.cell)}", f"The commonest confusions of {_about(result)}", rows)
