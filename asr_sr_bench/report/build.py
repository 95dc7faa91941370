"""From a run to its report.html, figures/ and tables/."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from asr_sr_bench.common.files import atomic, writable, write_text
from asr_sr_bench.report import drawing
from asr_sr_bench.report.content import MOST_CHARTS, PAGE, Picture, Report
from asr_sr_bench.report.latex import latex
from asr_sr_bench.report.markup import markdown
from asr_sr_bench.report.page import render
from asr_sr_bench.results.chapters.contents import appendix, chart_chapters, main_chapters, with_anchors
from asr_sr_bench.results.chapters.parts import Chapter, Chart, Table
from asr_sr_bench.results.chapters.verdicts import overview_table, paired_tests, ranking_table, telling_verdicts
from asr_sr_bench.results.examples import examples
from asr_sr_bench.results.paths import ShortPaths, with_short_paths
from asr_sr_bench.results.run import LISTING, Run
from asr_sr_bench.results.sections import Section, read_sections

_OUR_FILE = re.compile(r"(figures|tables)/[a-z0-9-]+\.(png|md|tex)")


def write_report(run: Run, sections: Mapping[Path, Sequence[Section]] | None = None, title: str = "") -> Report:
    """Replace the report in `run.out`. The old one goes first, so that a failure leaves nothing that looks current.

    Example:
        page = write_report(load_run("runs/grid")).path

    Args:
        sections: by the folder that their figures are in; by default the run's own.
    """
    (run.out / PAGE).unlink(missing_ok=True)
    short, run = ShortPaths(run), with_short_paths(run)
    if sections is None:
        sections = {run.out: read_sections(run.out)}
    studies: list[Chapter] = []
    pictures: dict[str, list[Picture]] = {}
    for folder, own in sections.items():
        for section in (Section(**short(asdict(section))) for section in own):
            studies.append(study_chapter(section, f"study-{len(studies) + 1}"))
            pictures[studies[-1].name] = list(_own_pictures(folder, section))
    main, weaknesses = main_chapters(run), [finding for finding in run.findings if finding.is_weakness]
    anchored = with_anchors([*main, *appendix(run)], weaknesses)
    main, last = anchored[: len(main)], anchored[len(main) :]
    further = [chapter for chapter in (paired_tests(run), *chart_chapters(run)) if not chapter.is_empty]

    charts = {chapter.name: chapter.charts[:MOST_CHARTS] for chapter in (*further, *main)}
    files = _Files(run.out, drawing.assign_looks(chart for own in charts.values() for chart in own))
    pictures |= {name: list(map(files.figure, own)) for name, own in charts.items()}
    title = title or run.out.resolve().name
    report = Report(run, title, studies, main, further, last, pictures, list(examples(run)))
    for table in _tables(report):
        files.table(table)
    files.record()
    write_text(report.path, render(report))
    return report


def study_chapter(section: Section, name: str) -> Chapter:
    """The text and the tables of a section that a study has made."""
    tables = [Table(f"{section.title} {caption}", caption, rows) for caption, rows in section.tables.items()]
    return Chapter(name, section.title, section.text, tables)


def _own_pictures(folder: Path, section: Section) -> Iterator[Picture]:
    """A run folder may come from anyone, so only PNG files inside it are embedded."""
    for caption, name in section.figures.items():
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.suffix == ".png" and path.is_file():
            yield Picture(caption, path)


def _tables(report: Report) -> Iterator[Table]:
    rankings = [verdict.ranking for verdict in telling_verdicts(report.run)]
    yield overview_table(rankings)
    yield from map(ranking_table, rankings)
    for chapter in (*report.studies, *report.main, *report.further, *report.appendix):
        yield from (*chapter.tables, *chapter.exports)


class _Files:
    """Names the exports, and removes those of the last report. Other files in the same folders are left alone."""

    def __init__(self, out: Path, looks: Mapping[str, int]) -> None:
        self._out, self._looks, self._stems = out, looks, set[str]()
        self._written: list[str] = []
        if (listing := out / LISTING).exists():
            for name in filter(_OUR_FILE.fullmatch, json.loads(listing.read_bytes())):
                (out / name).unlink(missing_ok=True)

    def figure(self, chart: Chart) -> Picture:
        path = self._write(f"{self._stem('figures', chart.name)}.png", drawing.png(chart, self._looks))
        return Picture(chart.caption, path, chart)

    def table(self, table: Table) -> None:
        if table.headings:
            stem = self._stem("tables", table.name)
            self._write(f"{stem}.md", writable(markdown(table)).encode())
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
