"""What channels alone do to each system, and which of several models to use under each."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import EER
from asr_sr_bench.measures.word_errors import CAPPED_WER
from asr_sr_bench.results.chapters.columns import cell_table, counts_and_note, formatted, rates
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Table
from asr_sr_bench.results.findings.choice import Choice
from asr_sr_bench.results.grouping import attacked, distinct, exposed, group
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, counted, in_points, system_name

_CONDITIONS = (
    "Each system heard the same clips through each channel. The channel that hurts most comes first, with its "
    "severities in the order given. The rise is that of the errors over clean audio, in points, with a 95% interval."
)
_CHOICE = (
    "A model is named only where its lead over all the others is beyond chance. The lead that is shown is over the "
    "second model, in points. To settle more, test more recordings: it takes at least six."
)


def which_to_use(run: Run) -> Chapter:
    """A row for each condition and a column for each model. A run of attacks alone has the verdict instead."""
    tables, systems = [], list(dict.fromkeys(system for choice in run.choices for system in choice.figures))
    for measure, choices in group(run.choices, lambda choice: choice.measure).items():
        figures = [figure for choice in choices for figure in choice.figures.values()]
        caption = f"Each model's {measure.title}"
        if any(figure.interval for figure in figures):
            caption += ", with 95% intervals"
        if choices[0].is_told or any(figure.value for figure in figures):
            tables.append(Table(f"which to use {measure.name}", caption, [_choice(own, systems) for own in choices]))
    says_more = any(map(exposed, run.results)) or len(tables) > 1 or not any(map(attacked, run.results))
    return Chapter("which_to_use", "Which to use", _CHOICE, tables if says_more else [])


def _choice(choice: Choice, systems: Sequence[str]) -> Row:
    gap, note, entry = choice.gap, choice.doubt, choice.entries[choice.best]
    if gap and any(gap.n < figure.n for figure in list(choice.figures.values())[:2]):
        note += f" The lead is on the {counted(gap.n, entry.result.cell.declared.item)} that both have a record of."
    return {
        "Condition": capital(choice.condition),
        **{system: formatted(choice.figures.get(system)) for system in systems},
        "Ahead": choice.best if gap and abs(gap.value) > 1e-9 else None,
        "Lead": gap and in_points(gap),
        "Use": choice.best if choice.is_sure else "not settled",
        "Note": note.strip(),
    }


def everyday(run: Run) -> Chapter:
    """For each system, every channel at each of its severities."""
    effects = [effect for own in run.effects.values() for effect in own]
    ranking = [effect for effect in effects if effect.measure == effect.result.cell.declared.ranks_by]
    rises = {effect.result.cell: effect.rise.estimate for effect in ranking}

    def harm(cells: Sequence[CellResult]) -> float:
        return max((rises[result.cell].value for result in cells if result.cell in rises), default=-1.0)

    tables, charts = [], []
    heard = [result for result in distinct(run.results) if exposed(result) and result.cell.declared.ranked]
    for system, cells in group(heard, system_name).items():
        channels = sorted(group(cells, lambda result: result.cell.channel).values(), key=harm, reverse=True)
        rows = [(result, _row(result, rises.get(result.cell))) for own in channels for result in own]
        tables.append(cell_table(f"conditions {system}", "Each channel", rows))
        title = cells[0].cell.declared.ranks_by.title
        caption = f"{system}: {title} by severity, in the order given"
        points = [point for own in channels if len(own) > 1 for point in _severities(own)]
        charts += Plot(f"severity {system}", caption, "Severity (0 is clean)", capital(title), points).legible()
    return Chapter("everyday_conditions", "Everyday conditions", _CONDITIONS, tables, charts)


def _row(result: CellResult, rise: Estimate | None) -> Row:
    task = result.cell.declared
    row = rates(result, [task.ranks_by]) | {"Rise": rise and in_points(rise)}
    row |= rates(result, task.shown)
    return row | rates(result, task.shown, "clean") | rates(result, [CAPPED_WER, EER]) | counts_and_note(result)


def _severities(cells: Sequence[CellResult]) -> list[Point]:
    """The line of a channel that was swept."""
    channel, measure = cells[0].cell.channel, cells[0].cell.declared.ranks_by
    figures = [(cells[0].estimate(measure, "clean"), 0)]
    figures += [(result.estimate(measure, "adversarial"), result.missing) for result in cells]
    return [Point.of(channel, step, figure, errors) for step, (figure, errors) in enumerate(figures) if figure]
