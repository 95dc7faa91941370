"""The whole grid: each attack against each defense, and every cell in one table."""

from collections.abc import Iterator, Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import ACCURACY, SUCCESS, Measure, Side
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.chapters.columns import (
    attack_measures,
    attack_names,
    counts,
    file_name,
    formatted,
    heading,
    of_row,
    printed,
    rate,
    rates,
)
from asr_sr_bench.results.chapters.parts import Chapter, HeatMap, Table, Tile, counted_errors
from asr_sr_bench.results.estimates import estimate
from asr_sr_bench.results.findings.wording import capital
from asr_sr_bench.results.grouping import (
    UNDEFENDED,
    attacked,
    declared,
    distinct,
    exposed,
    group,
    mode,
    on_corpus,
    subject,
    targeted,
)
from asr_sr_bench.results.summary import CellResult

_COSTS = {
    "snr_db": ("SNR (dB)", ".1f"),
    "pesq": ("PESQ", ".2f"),
    "stoi": ("STOI", ".2f"),
    "queries": ("Queries", ".0f"),
}
_HEAT_MAPS = (
    "Non-adaptive audio was made without knowing the defense, and adaptive audio against it. Orange is where the "
    "attack wins, and blue where the system holds. A † marks a flagged cell."
)
_TARGETED = (
    "These attacks were targeted: each had to make the system give one chosen answer. A system that resists this may "
    "still be easy to mislead, so there is no verdict. Run with targeted=false to get one."
)
_ALL = (
    "results.csv and utterances.csv, beside this page, have more columns. The figures and tables folders hold the "
    "page's charts and tables as PNG, Markdown and LaTeX."
)


def targeted_success(results: Sequence[CellResult]) -> Chapter:
    """What takes the verdict's place for targeted attacks: for each model and task, the most successful first."""
    tables = []
    for title, cells in group(distinct(r for r in results if targeted(r) and attacked(r)), subject).items():
        cells.sort(key=lambda result: -result.row.get(SUCCESS.name, -1))
        rows = [
            _names(result) | {"Target reached": rate(result, SUCCESS)} | counts(result) | _costs(result)
            for result in cells
        ]
        caption = f"{title}: success rates with 95% intervals"
        tables.append(Table(f"success {title}", caption, rows, [result.cell.name for result in cells]))
    return Chapter("success", "Success rates", _TARGETED, tables)


def attack_against_defense(results: Sequence[CellResult]) -> Chapter:
    """For each model, task and measure, a heat map. The same figures are exported as a table."""
    maps, pivots = [], []
    for title, cells in group((r for r in results if on_corpus(r) and not exposed(r)), subject).items():
        measures = attack_measures(cells[0])
        if len({result.cell.label("defense") for result in cells}) == 1:  # further maps would repeat "All results"
            measures = measures[:1]
        for measure in measures:
            if any(estimate(result, measure, "adversarial") for result in filter(attacked, cells)):
                name = file_name(title, measure, measures)
                maps.append(_heat_map(name, title, list(filter(attacked, cells)), measure))
                pivots.append(_pivot(name, title, cells, measure))
    return Chapter("heat_maps", "Attack against defense", _HEAT_MAPS, charts=maps, exports=pivots)


def _under_attack(measure: Measure) -> str:
    return measure.title if measure == SUCCESS else f"{measure.title} under attack"


def _heat_map(name: str, title: str, cells: Sequence[CellResult], measure: Measure) -> HeatMap:
    tiles = {}
    for result in cells:
        figure = estimate(result, measure, "adversarial")
        place = result.cell.label("defense"), result.cell.label("attack"), mode(result)
        tiles[place] = Tile(figure.value if figure else None, result.missing, result.row["flags"])
    attacks = group(cells, lambda result: result.cell.label("attack"))
    columns = [(attack, each) for attack, own in attacks.items() for each in _modes(own)]
    rows = {defense: [tiles.get((defense, *column), Tile()) for column in columns] for defense, _, _ in tiles}
    words = _under_attack(measure)
    caption = f"{title}: {words}"
    return HeatMap(f"heat map {name}", caption, capital(words), measure.higher_is_better, "Defense", columns, rows)


def _modes(cells: Sequence[CellResult]) -> list[str]:
    """Non-adaptive comes before adaptive."""
    return sorted(group(cells, mode), reverse=True)


def _pivot(name: str, title: str, cells: Sequence[CellResult], measure: Measure) -> Table:
    """A row for each defense and a column for each attack: "non-adaptive → adaptive", in percent."""
    modes, rows = _modes(cells), []
    when_clean = declared(cells[0]).ranks_by if measure == SUCCESS else measure
    for defense, defended in group(cells, lambda result: result.cell.label("defense")).items():
        fullest = max(defended, key=lambda result: result.row["n"])
        row = {"Defense": defense, heading(when_clean, "clean"): _percent(fullest, when_clean, "clean")}
        for attack, both in group(filter(attacked, defended), lambda result: result.cell.label("attack")).items():
            by_mode = {mode(result): result for result in both}
            is_bare = defense == UNDEFENDED and both[0].cell.channel == NO_CHANNEL
            shown = both[:1] if is_bare else [by_mode.get(each) for each in modes]
            row[attack] = " → ".join(_percent(result, measure, "adversarial") for result in shown)
        rows.append(row)
    return Table(f"pivot {name}", f"{title}: {_under_attack(measure)} (%), {' → '.join(modes)}", rows)


def _percent(result: CellResult | None, measure: Measure, side: Side) -> str:
    figure = result and estimate(result, measure, side)
    text = f"{100 * figure.value:.1f}" if figure else "–"
    return f"{text} ({counted_errors(result.missing)})" if result and result.missing else text


def all_results(results: Sequence[CellResult]) -> Chapter:
    """Every cell once. A model, a task or a defense that all cells share is named in the caption."""
    cells = distinct(results)
    rows = list(_result_rows(cells))
    shared = []
    for column in ("Model", "Task", "Defense"):
        values = {row[column] for row in rows}
        if len(values) == 1:
            shared.append(f"{column.lower()} {values.pop()}")
            rows = [row | {column: None} for row in rows]
    caption = "Every cell, with 95% intervals"
    if shared:
        caption += f": {', '.join(shared)}"
    table = Table("results", caption, rows, [result.cell.name for result in cells])
    return Chapter("results", "All results", _ALL, [table])


def _result_rows(results: Sequence[CellResult]) -> Iterator[Row]:
    measures = list(dict.fromkeys(measure for result in results for measure in declared(result).all))
    for result in results:
        cell, task = result.cell, declared(result)
        row = {"Model": cell.label("model"), "Task": cell.task} | _names(result) | {"Setting": ", ".join(cell.setting)}
        row |= dict.fromkeys(heading(measure, side) for side in ("adversarial", "clean") for measure in measures)
        row |= rates(result, task.all, "clean")
        if attacked(result) or exposed(result):
            row |= rates(result, task.all)
        else:
            row["Setting"] = ", ".join(["clean audio", *cell.setting])
        row |= counts(result)
        if not result.det:
            row["Clean calibration EER"] = formatted(result.row.get("eer"), ".1%")
        if attacked(result):
            row["Success"] = rate(result, SUCCESS)
            row["R1"] = printed(of_row(result.row, "r1")) if task.ranks_by == ACCURACY else None
        yield row | _costs(result)


def _names(result: CellResult) -> Row:
    return {"Defense": result.cell.label("defense")} | attack_names(result)


def _costs(result: CellResult) -> Row:
    """What its attack needed, and its flags."""
    row = result.row if attacked(result) else {}
    means = {title: formatted(row.get(column), form) for column, (title, form) in _COSTS.items()}
    return means | {"Flags": ", ".join(result.row["flags"].split())}
