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
from asr_sr_bench.report.card_files import PAGE, card_figures
from asr_sr_bench.report.content import Report
from asr_sr_bench.report.drawing import Picture, draw
from asr_sr_bench.results.arrivals import Arrival
from asr_sr_bench.results.card import Card
from asr_sr_bench.results.chapters.contents import further_chapters, main_chapters
from asr_sr_bench.results.chapters.parts import Table
from asr_sr_bench.results.ranking import Ranking, Standing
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
        "groups": [row for rows in run.group_rows.values() for row in rows],
        "findings/table": findings,
    }
    entries = {name: _table(rows) for name, rows in tables.items() if rows}
    return entries | {"findings/summary": writable(" ".join(run.summary))}


def report_entries(report: Report) -> Entries:
    """Its verdicts, tables and pictures, and any clips that it holds."""
    own_galleries = {chapter.name for chapter in report.further}
    galleries: dict[str, list[Picture]] = {}
    for name, pictures in report.pictures.items():
        galleries.setdefault(name if name in own_galleries else "findings", []).extend(pictures)
    entries: Entries = {f"report/{name}": _gallery(own) for name, own in galleries.items() if own}
    for chapter in (*report.main, *(chapter for chapter in report.further if chapter.name == "paired_tests")):
        entries[f"report/{chapter.name}"] = _table([row for table in chapter.tables for row in _captioned(table)])
    entries["report/flagged_cells"] = sum(bool(result.row["flags"]) for result in report.run.results)
    clips = [
        wandb.Audio(to_int16(clip.waveform).numpy(), SAMPLE_RATE, writable(f"{clip.title}: {each.item}, {each.cell}"))
        for each in report.examples
        for clip in each.clips
    ]
    if clips:
        entries["report/examples"] = clips
    return entries | _verdict_entries(report.run)


def anonymous_report(run: Run, report: Report) -> Report:
    """The report, made again from the anonymous `run`, so that nothing can hold what that lacks.

    Of the studies' own figures it has those that show neither a clip nor a text.
    """
    paths, phonemes = draw_each_model(run.results, run.out), report.run.out / PHONEME_CHART
    if any(result.cell.traits.transformation for result in run.results) and phonemes.is_file():
        paths["Phonemes of the errors"] = phonemes
    main, further = main_chapters(run), further_chapters(run)
    of_studies = [Picture(caption, path.read_bytes()) for caption, path in paths.items()]
    pictures = draw([*further, *main], (picture for own in report.pictures.values() for picture in own))
    return Report(run, main, further, {"studies": of_studies} | pictures)


def card_entries(card: Card, out: Path) -> Entries:
    """A card that has been written into `out`."""
    rows = [{"part": part, **figure, "where": None} for part, own in card_figures(card).items() for figure in own]
    page = wandb.Html((out / PAGE).read_text("utf-8"), inject=False)
    return {"card/page": page, "card/figures": _table(rows), "card/summary": " ".join(card.summary)}


def _verdict_entries(run: Run) -> Entries:
    """Every ranking in one table. Each single figure is the leader's of the first ranking that has that figure."""

    def row(ranking: Ranking, standing: Standing) -> Entries:
        about = {"ranked_by": ranking.measure.name, "warnings": " ".join(ranking.warnings)}
        return ranking.row(standing, worst="worst_case") | about

    rankings = [ranking for ranking in run.rankings if ranking.attacked]
    if not rankings:
        return {}
    leaders = ChainMap(*(row(ranking, ranking.contenders[0]) for ranking in rankings if ranking.contenders))
    entries = {f"verdict/{name}": value for name, value in leaders.items() if name not in ("place", "no_place_because")}
    rows = [row(ranking, standing) for ranking in rankings for standing in ranking.standings]
    return entries | {"verdict/ranking": _table(rows), "verdict/left_out": "; ".join(run.left_out)}


def _captioned(table: Table) -> list[Entries]:
    return [{"Table": table.caption} | {name: row.get(name) for name in table.headings} for row in table.rows]


def _gallery(pictures: Sequence[Picture]) -> list[wandb.Image]:
    """W&B shows a list of images properly only if they have one size, so the smaller ones get a white margin."""
    images = [(picture.caption, Image.open(io.BytesIO(picture.png))) for picture in pictures]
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
