"""From a run to its report.html, figures/ and tables/."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from asr_sr_bench.common.files import atomic, writable, write_text
from asr_sr_bench.report.content import Report
from asr_sr_bench.report.drawing import Picture, draw
from asr_sr_bench.report.latex import latex
from asr_sr_bench.report.markup import markdown
from asr_sr_bench.report.page import render
from asr_sr_bench.results.chapters.contents import appendix, further_chapters, main_chapters
from asr_sr_bench.results.chapters.parts import Chapter
from asr_sr_bench.results.chapters.verdicts import overview_table, ranking_table, telling_verdicts
from asr_sr_bench.results.examples.failures import examples
from asr_sr_bench.results.examples.lapses import lapse_examples
from asr_sr_bench.results.examples.terms import term_examples
from asr_sr_bench.results.paths import ShortPaths, with_short_paths
from asr_sr_bench.results.run import LISTING, Run, report_files
from asr_sr_bench.results.sections import Section, read_sections


def write_report(run: Run, sections: Mapping[Path, Sequence[Section]] | None = None, title: str = "") -> Report:
    """Replace the report in `run.out`. The old one goes first, so that a failure leaves nothing that looks current.

    Example:
        page = write_report(load_run("runs/grid")).path

    Args:
        sections: by the folder that their figures are in; by default the run's own.
    """
    for name in report_files(run.out):
        (run.out / name).unlink(missing_ok=True)

    short, run = ShortPaths(run), with_short_paths(run)
    studies: list[Chapter] = []
    pictures = {}
    for folder, own in (sections or {run.out: read_sections(run.out)}).items():
        for section in (Section(**short(asdict(section))) for section in own):
            studies.append(section.chapter(f"study-{len(studies) + 1}"))
            pictures[studies[-1].name] = list(_own_pictures(folder, section))
    main, further = main_chapters(run), further_chapters(run)
    pictures |= draw([*further, *main])
    shown = [*lapse_examples(run), *term_examples(run), *examples(run)]
    report = Report(run, main, further, pictures, studies, appendix(run), shown)

    exports = _exports(report)
    write_text(run.out / LISTING, json.dumps(list(exports)))
    for name, content in exports.items():
        with atomic(run.out / name) as partial:
            partial.write_bytes(content)
    write_text(report.path, render(report, title or run.out.resolve().name))
    return report


def _own_pictures(folder: Path, section: Section) -> Iterator[Picture]:
    """A run folder may come from anyone, so only PNG files inside it are embedded."""
    for caption, name in section.figures.items():
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.suffix == ".png" and path.is_file():
            yield Picture(caption, path.read_bytes())


def _exports(report: Report) -> dict[str, bytes]:
    """Its charts and its tables, by the names of their files."""
    files: dict[str, bytes] = {}
    for picture in (picture for own in report.pictures.values() for picture in own):
        if picture.chart:
            files[f"figures/{_stem(picture.chart.name, 'figures/{}.png', files)}.png"] = picture.png
    rankings = [verdict.ranking for verdict in telling_verdicts(report.run)]
    tables = [overview_table(rankings), *map(ranking_table, rankings)]
    for chapter in (*report.studies, *report.main, *report.further, *report.appendix):
        tables += [*chapter.tables, *chapter.exports]
    for table in (table for table in tables if table.headings):
        stem = _stem(table.name, "tables/{}.md", files)
        files[f"tables/{stem}.md"] = writable(markdown(table)).encode()
        files[f"tables/{stem}.tex"] = writable(latex(table, stem)).encode()
    return files


def _stem(name: str, pattern: str, files: Mapping[str, bytes]) -> str:
    """A plain form of `name` that makes of `pattern` a file that is not among `files`."""
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower().replace("ε", "epsilon"))) or "untitled"
    stem = first = words if len(words) <= 120 else f"{words[:40]}-{words[-80:]}"
    number = 1
    while pattern.format(stem) in files:
        number += 1
        stem = f"{first}-{number}"
    return stem
