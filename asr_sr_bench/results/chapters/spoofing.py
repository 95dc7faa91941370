"""Spoofs: how many of each kind get in, what that costs, and whether a detector takes shortcuts."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import EER, FRR, Measure
from asr_sr_bench.measures.spoofing import BPCER, SASV_EER, SPF_EER
from asr_sr_bench.results import shortcuts as checks
from asr_sr_bench.results.chapters.columns import cell_table, formatted, means, rate
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Table
from asr_sr_bench.results.chapters.trials import cost
from asr_sr_bench.results.grouping import attacked, distinct, fullest, group
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import parts_met, system_name, system_of

_MOST_LINES, _MOST_KINDS = 16, 24
_COSTS = {
    "min_dcf": "minDCF",
    "actual_dcf": "Actual DCF",
    "cllr": "Cllr",
    "min_a_dcf": "min a-DCF",
    "min_t_dcf": "min t-DCF",
}
_OF_SPOOFS = (
    "Rates are at thresholds that were fixed beforehand, and the kind of spoof that gets in most often leads. Read "
    "them beside the genuine speech that is rejected. EERs and least costs choose their threshold on the test itself. "
    "The worst kind's interval allows for another kind being the worst. "
    "The actual DCF and Cllr take scores for log-likelihood ratios. spoofs.csv has every figure of each kind."
)
_OF_SHORTCUTS = (
    "A detector should not care how loud a clip is, or how much silence lies at its ends. A corpus invites such a "
    f"shortcut if one plain trait tells its spoofs apart at an EER under {checks.TELLING_EER:.0%}."
)


def spoofs(results: Sequence[CellResult]) -> Chapter:
    """Each cell with its worst kind of spoof, the costs, and each kind by itself."""
    cells = [result for result in distinct(results) if result.spoofs]
    worst = cell_table("spoofs", "The worst kind of spoof", ((result, _worst(result)) for result in cells))
    costs = cell_table("spoofing costs", "Over all thresholds", ((r, row) for r in cells if (row := _curve(r))))
    kinds = cell_table("kinds of spoof", "Each kind", ((r, row) for r in cells for row in _kinds(r)))
    points = [point for result in cells[:_MOST_LINES] for point in _points(result)]
    plot = Plot(
        "kinds of spoof", "Spoofs that are accepted, with 95% intervals", "Kind", "Accepted", points, whiskers=True
    )
    curves = [r for r in cells if BPCER in r.cell.declared.shown][:_MOST_LINES]
    det = [Point(_name(result), passed, rejected) for result in curves for passed, rejected in result.det]
    trade = Plot("spoof det", "Detection error trade-off", "Spoofs accepted", "Bona fide rejected", det, probit=True)
    tables = [worst, costs, kinds] if any(len(result.spoofs) > 1 for result in cells) else [worst, costs]
    return Chapter("spoofing", "Spoofs", _OF_SPOOFS, tables, [*plot.legible(), *trade.legible()])


def shortcuts(results: Sequence[CellResult]) -> Chapter:
    """For each system with a detector, its errors after changes that should not matter; and the corpus's traits."""
    checked = [fullest(own) for own in group((result for result in results if result.checks), system_name).values()]
    changes = [
        {
            "System": system_of(result.cell),
            "Clips": f"{change.after.n} {change.clips}",
            "Changed to be": change.words,
            "Errors before": formatted(change.before),
            "After": formatted(change.after),
            "Shortcut": "yes" if change.is_shortcut else None,
        }
        for result in checked
        for change in checks.changes(result)
    ]
    traits = [
        {"Trait": trait.name, "Its EER": formatted(trait.eer), "Shortcut": "yes" if trait.is_shortcut else None}
        for result in checked[:1]
        for trait in checks.traits(result)
    ]
    tables = [Table("shortcuts", "The same clips, changed", changes), Table("traits", "One trait alone", traits)]
    return Chapter("shortcuts", "Shortcuts", _OF_SHORTCUTS, tables)


def _accepted(result: CellResult) -> Measure:
    return next(measure for measure in result.cell.declared.shown if measure.by_kind)


def _worst(result: CellResult) -> Row:
    measure = _accepted(result)
    genuine = next(each for each in result.cell.declared.shown if each in (FRR, BPCER))
    return {
        "Worst kind": result.row.get(f"{measure.name}_kind"),
        "Accepted": rate(result, measure),
        "Of all spoofs": formatted(result.estimates.get(f"pooled_{measure.name}")),
        "Genuine speech rejected": rate(result, genuine),
        **(means(result, "fitted_success", "snr_db", "pesq") if attacked(result) else {}),
    }


def _curve(result: CellResult) -> Row:
    """A verifier's EER and DCF leave the spoofs out, and have a chapter of their own."""
    is_countermeasure = BPCER in result.cell.declared.shown
    row = {measure.title: rate(result, measure) for measure in ((EER,) if is_countermeasure else (SPF_EER, SASV_EER))}
    for column, title in _COSTS.items():
        if is_countermeasure or column not in ("min_dcf", "actual_dcf"):
            row[title] = cost(result, column)
    return row if any(row.values()) else {}


def _kinds(result: CellResult) -> list[Row]:
    """The worst first."""
    column = _accepted(result).name
    judged = [(kind, own) for kind, own in result.spoofs.items() if column in own]
    return [
        {
            "Kind": kind,
            "Accepted": formatted(own[column]),
            "n": own[column].n,
            "Its EER": formatted(own.get(SPF_EER.name) or own.get(EER.name)),
        }
        for kind, own in sorted(judged, key=lambda each: -each[1][column].value)
    ]


def _points(result: CellResult) -> list[Point]:
    column = _accepted(result).name
    kinds = list(result.spoofs.items())[:_MOST_KINDS]
    return [Point.of(_name(result), kind, own[column]) for kind, own in kinds if column in own]


def _name(result: CellResult) -> str:
    return ", ".join([system_of(result.cell), *parts_met(result)])
