"""What W&B is given, by the names of its metrics. Dashboards depend on these names."""

import io
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wandb
from PIL import Image

from asr_sr_bench.asdf.summary import PHONEME_CHART
from asr_sr_bench.audio.pcm import SAMPLE_RATE, to_int16
from asr_sr_bench.common.files import writable
from asr_sr_bench.generation.figures import draw_each_model
from asr_sr_bench.report import drawing
from asr_sr_bench.report.card_files import PAGE, card_figures
from asr_sr_bench.report.content import MOST_CHARTS, Picture, Report
from asr_sr_bench.results.arrivals import Arrival
from asr_sr_bench.results.card import Card
from asr_sr_bench.results.chapters.contents import chart_chapters, main_chapters
from asr_sr_bench.results.chapters.parts import Chapter
from asr_sr_bench.results.chapters.verdicts import paired_tests, standing_figures
from asr_sr_bench.results.run import Run

Entries = dict[str, Any]
_FINDING_COLUMNS = ("id", "kind", "system", "condition", "sentence", "is_weakness", "is_sure")


def cell_entries(cell: Arrival) -> Entries:
    """A cell that has just finished."""
    entries = {**cell.row, "name": cell.name, "utterances": _table(cell.utterances)}
    clips = [wandb.Audio(str(path), caption=writable(f"{cell.name}: {item}")) for item, path in cell.clips.items()]
    entries["audio"] = clips or None
    return {f"cell/{name}": _plain(value) for name, value in entries.items() if value is not None}


def run_entries(run: Run) -> Entries:
    """Its summary, its findings, and its tables of cells and of groups."""
    findings = []
    for finding in run.findings:
        row = {column: getattr(finding, column) for column in _FINDING_COLUMNS}
        if finding.measure and finding.estimate:
            row |= {"measure": finding.measure.name, **finding.estimate.columns("value"), "n": finding.estimate.n}
            row["compared_with"] = finding.compared_with and finding.compared_with.value
        findings.append(row | {"caveats": " ".join(finding.caveats)})
    tables = {
        "results": [result.row for result in run.results],
        "groups": [row for rows in run.group_rows for row in rows],
        "findings/table": findings,
    }
    entries = {name: _table(rows) for name, rows in tables.items() if rows}
    return entries | {"findings/summary": writable(" ".join(run.summary))}


def report_entries(report: Report) -> Entries:
    """With all that the report holds of the corpus: its names, its pictures and its clips."""
    pictures = [picture for chapter in report.studies for picture in report.pictures[chapter.name]]
    entries = _chapter_entries(report.run, report, pictures)
    clips = [
        wandb.Audio(to_int16(clip.waveform).numpy(), SAMPLE_RATE, writable(f"{clip.title}: {each.item}, {each.cell}"))
        for each in report.examples
        for clip in each.clips
    ]
    return entries | {"report/examples": clips} if clips else entries


def anonymous_report_entries(run: Run, report: Report) -> Entries:
    """Made again from the anonymous `run`, so that nothing can hold what that lacks.

    Of the studies' own figures it has those that show neither a clip nor a text.
    """
    pictures = [Picture(caption, path) for caption, path in draw_each_model(run.results, run.out).items()]
    phonemes = report.run.out / PHONEME_CHART
    if any(result.cell.traits.transformation for result in run.results) and phonemes.is_file():
        pictures.append(Picture("Phonemes of the errors", phonemes))
    return _chapter_entries(run, report, pictures)


def card_entries(card: Card, out: Path) -> Entries:
    """A card that has been written into `out`."""
    rows = [{"part": part, **figure, "where": None} for part, own in card_figures(card).items() for figure in own]
    page = wandb.Html((out / PAGE).read_text("utf-8"), inject=False)
    return {"card/page": page, "card/figures": _table(rows), "card/summary": " ".join(card.summary)}


def _chapter_entries(run: Run, report: Report, of_studies: Sequence[Picture]) -> Entries:
    """A chart that is the same as one of the report's is not drawn a second time."""
    main, pictured = main_chapters(run), chart_chapters(run)
    looks = drawing.assign_looks(chart for chapter in (*pictured, *main) for chart in chapter.charts[:MOST_CHARTS])
    drawn = {repr(picture.chart): picture.path for own in report.pictures.values() for picture in own}

    def images(chapter: Chapter) -> list[tuple[str, bytes]]:
        found = []
        for chart in chapter.charts[:MOST_CHARTS]:
            path = drawn.get(repr(chart))
            found.append((chart.caption, path.read_bytes() if path else drawing.png(chart, looks)))
        return found

    galleries = {chapter.name: images(chapter) for chapter in pictured}
    galleries["findings"] = [(picture.caption, picture.path.read_bytes()) for picture in of_studies]
    galleries["findings"] += [image for chapter in main for image in images(chapter)]
    entries: Entries = {f"report/{name}": _gallery(own) for name, own in galleries.items() if own}
    for chapter in (*main, paired_tests(run)):
        if rows := [{"Table": table.caption} | row for table in chapter.tables for row in table.rows]:
            entries[f"report/{chapter.name}"] = _table(rows)
    entries["report/flagged_cells"] = sum(bool(result.row["flags"]) for result in run.results)
    return entries | _verdict_entries(run)


def _verdict_entries(run: Run) -> Entries:
    """Every ranking in one table. Each single figure is the leader's of the first ranking that has that figure."""
    rankings = [verdict.ranking for verdict in run.verdicts if verdict.ranking.attacked]
    rows = [standing_figures(ranking, standing) for ranking in rankings for standing in ranking.standings]
    if not rows:
        return {}
    leaders = [standing_figures(ranking, ranking.contenders[0]) for ranking in rankings if ranking.contenders]
    entries = {f"verdict/{name}": value for name, value in ChainMap(*leaders).items() if name != "place"}
    return entries | {"verdict/ranking": _table(rows), "verdict/left_out": "; ".join(run.left_out)}


def _gallery(pictures: Sequence[tuple[str, bytes]]) -> list[wandb.Image]:
    """W&B shows a list of images properly only if they have one size, so the smaller ones get a white margin."""
    images = [(caption, Image.open(io.BytesIO(png))) for caption, png in pictures]
    size = max(image.width for _, image in images), max(image.height for _, image in images)
    gallery = []
    for caption, image in images:
        page = Image.new("RGB", size, "white")
        page.paste(image)
        gallery.append(wandb.Image(page, caption=writable(caption)))
    return gallery


def _table(rows: Sequence[Mapping[str, Any]]) -> wandb.Table:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = wandb.Table(columns, allow_mixed_types=True)
    # The constructor would infer each cell's type in vain.
    table.data = [[_plain(row.get(column)) for column in columns] for row in rows]
    return table


def _plain(value: Any) -> Any:
    return writable(value) if isinstance(value, str) else value
