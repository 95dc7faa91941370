"""From a run to its report.html, figures/ and tables/."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from asr_sr_bench.files import atomic, writable, write_text
from asr_sr_bench.report import charts, drawing, markup, tables
from asr_sr_bench.report.content import PAGE, Part, Picture, Report
from asr_sr_bench.report.examples import choose_examples
from asr_sr_bench.report.findings import findings
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.findings.speakers import failure_tables
from asr_sr_bench.report.latex import latex
from asr_sr_bench.report.page import render
from asr_sr_bench.report.tables import Table
from asr_sr_bench.report.terms import on_synthetic_voices, term_tables
from asr_sr_bench.results.comparisons import between_models
from asr_sr_bench.results.flags import evidence
from asr_sr_bench.results.grouping import UNDEFENDED, group
from asr_sr_bench.results.paths import ShortPaths, with_short_paths
from asr_sr_bench.results.run import LISTING, Run
from asr_sr_bench.results.sections import Section, read_sections
from asr_sr_bench.results.verdict import verdicts

MOST_FIGURES = 48
"""Of each kind."""

_OUR_FILE = re.compile(r"(figures|tables)/[a-z0-9-]+\.(png|md|tex)")
_ERRORS_SHOWN = 5


def write_report(run: Run, sections: Mapping[Path, Sequence[Section]] | None = None, title: str = "") -> Report:
    """Replace the report in `run.out`. The old one goes first, so that a failure leaves nothing that looks current.

    Args:
        sections: by the folder that their figures are in; by default the run's own.
    """
    (run.out / PAGE).unlink(missing_ok=True)
    short, run = ShortPaths(run), with_short_paths(run)
    results = run.results
    judged = verdicts(results)
    rankings = [verdict.ranking for verdict in judged]
    heat_maps = charts.heat_maps(results)
    drawn: dict[str, Sequence[charts.Plot | charts.Bars | charts.HeatMap]] = {
        "heat_maps": heat_maps,
        "curves": charts.curves(results, rankings),
        "distances": charts.distances(results),
        "audibility": charts.audibility(results),
    }
    found = findings(run)
    every = [*(own[:MOST_FIGURES] for own in drawn.values()), *(finding.charts[:MOST_FIGURES] for finding in found)]
    files = _Files(run.out, drawing.assign_looks(itertools.chain(*every)))
    failures = failure_tables(rankings[:MOST_FIGURES])
    left_out = sum(len(kind[MOST_FIGURES:]) for kind in drawn.values())
    sections = {run.out: read_sections(run.out)} if sections is None else sections
    report = Report(
        run,
        title or run.out.resolve().name,
        judged,
        tables.success_tables(results),
        [tables.comparison_table("defenses", v.ranking.title, v.comparisons) for v in judged if v.comparisons],
        [tables.comparison_table("models", name, tests) for name, tests in between_models(rankings).items()],
        heat_maps,
        tables.tuning_table(results),
        tables.full_table(results),
        {kind: [files.figure(chart) for chart in own[:MOST_FIGURES]] for kind, own in drawn.items()},
        [
            *(_part(folder, Section(**short(asdict(s)))) for folder, own in sections.items() for s in own),
            *(_drawn(finding, files) for finding in found),
        ],
        choose_examples(run.out, results),
        _notes(run) + ([f"{left_out} more figures were not drawn. Split the grid to see them."] if left_out else []),
        on_synthetic_voices(results),
        found,
        tables.overview_table(rankings),
        term_tables(results),
        [table for table in failures if table.rows],
    )
    for table in (
        *map(tables.ranking_table, rankings),
        *report.successes,
        *report.between_defenses,
        *report.between_models,
        *tables.pivot_tables(results),
        *(table for part in report.parts for table in part.tables),
        report.overview,
        *report.terms,
        report.tuning,
        report.everything,
    ):
        files.table(table)
    files.record()
    write_text(report.path, render(report))
    return report


class _Files:
    """Names the exports, and removes those of the last report. Other files in the same folders are left alone."""

    def __init__(self, out: Path, looks: Mapping[str, int]) -> None:
        self._out, self._looks, self._stems = out, looks, set[str]()
        self._written: list[str] = []
        if (listing := out / LISTING).exists():
            for name in filter(_OUR_FILE.fullmatch, json.loads(listing.read_bytes())):
                (out / name).unlink(missing_ok=True)

    def figure(self, chart: charts.Plot | charts.Bars | charts.HeatMap) -> Picture:
        return Picture(
            chart.caption, self._write(f"{self._stem('figures', chart.name)}.png", drawing.png(chart, self._looks))
        )

    def table(self, table: Table) -> None:
        if table.headings:
            stem = self._stem("tables", table.name)
            self._write(f"{stem}.md", writable(markup.markdown(table)).encode())
            self._write(f"{stem}.tex", writable(latex(table, Path(stem).name)).encode())

    def record(self) -> None:
        write_text(self._out / LISTING, json.dumps(self._written))

    def _stem(self, folder: str, name: str) -> str:
        words = "-".join(re.findall(r"[a-z0-9]+", name.lower().replace("ε", "epsilon"))) or "untitled"
        stem = first = f"{folder}/{words if len(words) <= 120 else f'{words[:40]}-{words[-80:]}'}"
        number = 1
        while stem in self._stems:
            number += 1
            stem = f"{first}-{number}"
        self._stems.add(stem)
        return stem

    def _write(self, name: str, content: bytes) -> Path:
        with atomic(self._out / name) as partial:
            partial.write_bytes(content)
        self._written.append(name)
        return self._out / name


def _drawn(finding: Finding, files: _Files) -> Part:
    pictures = [files.figure(chart) for chart in finding.charts[:MOST_FIGURES]]
    return Part(
        finding.title, "\n".join([*finding.conclusion, finding.text]), finding.tables + finding.details, pictures
    )


def _part(folder: Path, section: Section) -> Part:
    """A run folder may come from anyone, so only PNG files inside it are embedded."""
    paths = {caption: (folder / name).resolve() for caption, name in section.figures.items()}
    return Part(
        section.title,
        section.text,
        [Table(f"{section.title} {caption}", caption, rows) for caption, rows in section.tables.items()],
        [
            Picture(caption, path)
            for caption, path in paths.items()
            if path.is_relative_to(folder.resolve()) and path.suffix == ".png" and path.is_file()
        ],
    )


def _notes(run: Run) -> list[str]:
    noted = group((r.cell for r in run.results if r.cell.traits.note), lambda cell: cell.traits.note)
    notes = [f"Left out: {reason}." for reason in run.left_out] + evidence(run.results)
    for note, cells in noted.items():
        defenses = ", ".join(dict.fromkeys(cell.defense for cell in cells if cell.defense != UNDEFENDED))
        notes.append(f"{defenses}: {note}" if defenses else note)
    if any(result.cell.traits.randomized for result in run.results):
        notes.append(
            "A randomized system is judged on several draws that the attacker never saw. An utterance counts as the "
            "share of them that were right, and the examples show the first."
        )
    tables_once = {result.cell.key: result.records for result in run.results}.values()
    errors = Counter(record["error"] for records in tables_once for record in records if "error" in record)
    return notes + [f"Failed, {count} times: {error}" for error, count in errors.most_common(_ERRORS_SHOWN)]
