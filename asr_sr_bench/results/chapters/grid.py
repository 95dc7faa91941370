"""The whole grid: each attack against each defense, and every cell in one table."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import SUCCESS, Measure, Side
from asr_sr_bench.results import grouping
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.chapters import columns
from asr_sr_bench.results.chapters.columns import cell_table, counts, heading, rate, rates
from asr_sr_bench.results.chapters.parts import Chapter, HeatMap, Table, Tile
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, distinct, group, mode, subject
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, with_errors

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
    for title, cells in group(distinct(r for r in results if grouping.targeted(r) and attacked(r)), subject).items():
        cells.sort(key=lambda result: -result.row.get(SUCCESS.name, -1))
        rows = [(each, {"Target reached": rate(each, SUCCESS)} | counts(each) | _costs(each)) for each in cells]
        tables.append(cell_table(f"success {title}", "Success rates, with 95% intervals", rows))
    return Chapter("success", "Success rates", _TARGETED, tables)


def attack_against_defense(results: Sequence[CellResult]) -> Chapter:
    """For each model, task and measure, a heat map. The same figures are exported as a table."""
    maps, pivots = [], []
    on_grid = [result for result in results if grouping.on_corpus(result) and not grouping.exposed(result)]
    for title, cells in group(on_grid, subject).items():
        measures, hit = columns.attack_measures(cells[0]), list(filter(attacked, cells))
        if len({result.cell.label("defense") for result in cells}) == 1:  # further maps would repeat "All results"
            measures = measures[:1]
        for measure in measures:
            if any(result.estimate(measure, "adversarial") for result in hit):
                name = columns.file_name(title, measure, measures)
                words = measure.title if measure == SUCCESS else f"{measure.title} under attack"
                caption, tiles = f"{title}: {words}", _tiles(hit, measure)
                maps.append(
                    HeatMap(f"heat map {name}", caption, capital(words), measure.higher_is_better, "Defense", tiles)
                )
                caption += f" (%), {' → '.join(_modes(cells))}"
                pivots.append(Table(f"pivot {name}", caption, _pivot(cells, measure)))
    return Chapter("heat_maps", "Attack against defense", _HEAT_MAPS, charts=maps, exports=pivots)


def _tiles(cells: Sequence[CellResult], measure: Measure) -> dict[str, dict[tuple[str, str], Tile]]:
    attacks = group(cells, lambda result: result.cell.label("attack"))
    empty = {(attack, each): Tile() for attack, own in attacks.items() for each in _modes(own)}
    tiles: dict[str, dict[tuple[str, str], Tile]] = {}
    for result in cells:
        figure, row = result.estimate(measure, "adversarial"), tiles.setdefault(result.cell.label("defense"), {**empty})
        tile = Tile(figure.value if figure else None, result.missing, result.row["flags"])
        row[result.cell.label("attack"), mode(result)] = tile
    return tiles


def _modes(cells: Sequence[CellResult]) -> list[str]:
    """Non-adaptive comes before adaptive."""
    return sorted(group(cells, mode), reverse=True)


def _pivot(cells: Sequence[CellResult], measure: Measure) -> list[Row]:
    """A row for each defense and a column for each attack: "non-adaptive → adaptive", in percent."""
    modes, rows = _modes(cells), []
    when_clean = cells[0].cell.declared.ranks_by if measure == SUCCESS else measure
    for defense, own in group(cells, lambda result: result.cell.label("defense")).items():
        row = {"Defense": defense, heading(when_clean, "clean"): _percent(grouping.fullest(own), when_clean, "clean")}
        for attack, both in group(filter(attacked, own), lambda result: result.cell.label("attack")).items():
            by_mode = {mode(result): result for result in both}
            is_bare = defense == UNDEFENDED and both[0].cell.channel == NO_CHANNEL
            shown = both[:1] if is_bare else [by_mode.get(each) for each in modes]
            row[attack] = " → ".join(_percent(result, measure, "adversarial") if result else "–" for result in shown)
        rows.append(row)
    return rows


def _percent(result: CellResult, measure: Measure, side: Side) -> str:
    figure = result.estimate(measure, side)
    return with_errors(f"{100 * figure.value:.1f}" if figure else "–", result.missing)


def all_results(results: Sequence[CellResult]) -> Chapter:
    """Every cell once."""
    measures = list(dict.fromkeys(measure for result in results for measure in result.cell.declared.all))

    def row(result: CellResult) -> Row:
        own = result.cell.declared.all
        row: Row = dict.fromkeys(heading(measure, side) for side in ("adversarial", "clean") for measure in measures)
        row |= rates(result, own, "clean") | counts(result)
        if not grouping.is_clean(result):
            row |= rates(result, own)
        row["Clean calibration EER"] = None if result.det else columns.formatted(result.row.get("eer"), ".1%")
        of_attack = {"Success": rate(result, SUCCESS), "R1": columns.r1(result)}
        return row | _if_attacked(result, of_attack) | _costs(result)

    table = cell_table("results", "Every cell, with 95% intervals", ((each, row(each)) for each in distinct(results)))
    return Chapter("results", "All results", _ALL, [table])


def _costs(result: CellResult) -> Row:
    """What its attack needed, and its flags."""
    costs = columns.means(result, "snr_db", "pesq", "stoi", "queries")
    return _if_attacked(result, costs) | {"Flags": ", ".join(result.row["flags"].split())}


def _if_attacked(result: CellResult, row: Row) -> Row:
    """Without an attack the columns are empty, and keep their places."""
    return row if attacked(result) else dict.fromkeys(row)
