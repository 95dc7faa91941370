"""Streaming finished cells, and then the report, to Weights & Biases. Dashboards depend on these names."""

import time
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.callbacks.wandb_logger import SafeWandbLogger
from asr_sr_bench.files import writable
from asr_sr_bench.records import Row
from asr_sr_bench.results.card import Card, make_card
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.store import Cell, Store
from asr_sr_bench.results.summary import CellResult, summarise
from asr_sr_bench.tasks.measures import ACCURACY

if TYPE_CHECKING:
    from asr_sr_bench.report.content import Picture, Report

_POLL_SECONDS = 1.0
_POLL_SHARE = 0.02  # of the run's time at most, however large the store grows
_SAMPLE_CLIPS = 2


class StreamResults(Callback):
    """Rank 0 logs each cell once the store has all of it, whichever ranks did the work."""

    def __init__(self, logger: SafeWandbLogger | None, store: Store, cells: Sequence[Cell]) -> None:
        self._logger, self._store, self._waiting = logger, store, list(cells)
        self._next_poll = 0.0

    def watch(self, cells: Sequence[Cell]) -> None:
        self._waiting += cells

    @rank_zero_only
    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._logger is not None and (started := time.monotonic()) >= self._next_poll:
            finished = [cell for cell in self._waiting if not self._store.pending(cell)]
            pause = max(_POLL_SECONDS, (time.monotonic() - started) / _POLL_SHARE)
            for cell in finished:
                self._log_cell(self._logger, summarise(cell, self._store.records(cell)))
                self._waiting.remove(cell)
            self._next_poll = time.monotonic() + pause

    @rank_zero_only
    def finish(self, run: Run, report: "Report | None" = None, card: Card | None = None) -> None:
        """Log the cells that are left, the whole table with its flags, and the report's verdict, figures and audio."""
        if self._logger is None:
            return
        for cell in self._waiting:
            self._log_cell(self._logger, summarise(cell, self._store.records(cell)))
        self._waiting = []
        if self._logger.broken:
            return
        with self._logger.guard(), TemporaryDirectory() as folder:
            if self._logger.anonymiser:
                # Figures and sentences are made again from the anonymous run, so none can hold what that lacks.
                own, run = run, self._logger.anonymiser.run(run, Path(folder))
                report = report and _anonymous_report(run, own.out)
                card = card and _anonymous_card(run)
            self._logger.log_metrics({"results": _table([result.row for result in run.results])})
            if groups := [row for rows in run.group_rows for row in rows]:
                self._logger.log_metrics({"groups": _table(groups)})
            if report is not None:
                self._logger.log_metrics(_verdict_entries(report) | _report_entries(report))
            if card is not None:
                self._logger.log_metrics(_card_entries(card, run.out))

    def _log_cell(self, logger: SafeWandbLogger, result: CellResult) -> None:
        if logger.broken:
            return
        with logger.guard():
            import wandb

            records: Sequence[Mapping[str, Any]] = result.records
            if logger.anonymiser:
                result = logger.anonymiser.result(result)
                records = [{k: v for k, v in record.items() if isinstance(v, int | float)} for record in records]
            entries = {**result.row, "name": result.cell.name, "utterances": _table(records)}
            if clips := [record for record in result.records if record.get("audio")][:_SAMPLE_CLIPS]:
                entries["audio"] = [
                    wandb.Audio(str(path), caption=writable(f"{result.cell.name}: {record['id']}"))
                    for record in clips
                    if (path := self._store.out / record["audio"]).exists()
                ]
            logger.log_metrics({f"cell/{name}": _plain(value) for name, value in entries.items() if value is not None})


def _anonymous_report(run: Run, original: Path) -> "Report":
    """Of the studies' own figures it has those that show neither a clip nor a text."""
    from asr_sr_bench.asdf.summary import PHONEME_CHART
    from asr_sr_bench.generation.figures import draw_cumulative_success
    from asr_sr_bench.report.build import write_report

    sections: list[Section] = []
    generated = [result for result in run.results if result.cell.traits.generated and result.judged]
    for model, results in group(generated, lambda result: result.cell.label("model")).items():
        name = f"cumulative-{len(sections)}.png"
        draw_cumulative_success(run.out / name, {result.cell.label("attack"): result.judged for result in results})
        sections.append(Section(model, figures={f"{model}: cumulative success": name}))
    is_asdf = any(result.cell.traits.transformation for result in run.results)
    phonemes = [Section("Phonemes", figures={"Phonemes of the errors": PHONEME_CHART})] if is_asdf else []
    return write_report(run, {run.out: sections, original: phonemes})


def _anonymous_card(run: Run) -> Card:
    from asr_sr_bench.report.card_files import write_card

    card = make_card(run)
    card = replace(card, not_tested=[*run.left_out, *card.not_tested])
    write_card(card, run.out)
    return card


def _verdict_entries(report: "Report") -> dict[str, Any]:
    """Every ranking in one table. Each single figure is the leader's of the first ranking that has that figure."""
    rankings = [verdict.ranking for verdict in report.verdicts if verdict.ranking.attacked]
    rows = [_standing_row(ranking, standing) for ranking in rankings for standing in ranking.standings]
    if not rows:
        return {}
    leaders = [_standing_row(ranking, ranking.contenders[0]) for ranking in rankings if ranking.contenders]
    entries = {f"verdict/{name}": value for name, value in ChainMap(*leaders).items() if name != "place"}
    return entries | {"verdict/ranking": _table(rows), "verdict/left_out": "; ".join(report.run.left_out)}


def _card_entries(card: Card, out: Path) -> dict[str, Any]:
    import wandb

    rows = [{"part": part, **vars(figure), "where": None} for part, figures in card.parts.items() for figure in figures]
    page = wandb.Html((out / "card.html").read_text("utf-8"), inject=False)
    return {"card/page": page, "card/figures": _table(rows), "card/summary": " ".join(card.summary)}


def _standing_row(ranking: Ranking, standing: Standing) -> Row:
    row: Row = {"model": standing.results[0].cell.label("model"), "task": ranking.task, "budget": ranking.budget}
    row |= {"channel": ranking.cell.label("channel"), "seed": ranking.cell.params.get("seed")}
    row |= {"attacks": ranking.coverage, "place": standing.place, "defense": standing.defense}
    row |= {"n": standing.n, "errors": standing.errors, "ranked_by": ranking.measure.name}
    for measure in (*ranking.measures, ACCURACY):
        if measure in standing.worst:
            row |= standing.worst[measure].columns(f"worst_case_{measure.name}")
            row |= standing.clean[measure].columns(measure.column("clean"))
    return row | {"flags": " ".join(standing.flags), "warnings": " ".join(ranking.warnings)}


def _report_entries(report: "Report") -> dict[str, Any]:
    import wandb

    pictures = report.pictures | {"findings": [picture for part in report.parts for picture in part.pictures]}
    entries: dict[str, Any] = {f"report/{kind}": _gallery(own) for kind, own in pictures.items()}
    entries["report/examples"] = [
        wandb.Audio(
            clip.samples, SAMPLE_RATE, writable(f"{clip.title}: {example.record['id']}, {example.result.cell.name}")
        )
        for example in report.examples
        for clip in example.clips
    ]
    for finding in report.findings:
        rows = [{"Table": table.caption} | row for table in finding.details or finding.tables for row in table.rows]
        entries[f"report/{finding.title.lower().replace(' ', '_')}"] = _table(rows)
    paired = [*report.between_models, *report.between_defenses]
    if rows := [{"Table": table.caption} | row for table in paired for row in table.rows]:
        entries["report/paired_tests"] = _table(rows)
    entries = {name: value for name, value in entries.items() if not isinstance(value, list) or value}
    return entries | {"report/flagged_cells": sum(bool(result.row["flags"]) for result in report.run.results)}


def _gallery(pictures: "Sequence[Picture]") -> list[Any]:
    """W&B shows a list of images properly only if they have one size, so the smaller ones get a white margin."""
    import wandb
    from PIL import Image

    images = [Image.open(picture.path) for picture in pictures]
    gallery = []
    for picture, image in zip(pictures, images, strict=True):
        page = Image.new("RGB", (max(each.width for each in images), max(each.height for each in images)), "white")
        page.paste(image)
        gallery.append(wandb.Image(page, caption=writable(picture.caption)))
    return gallery


def _table(rows: Sequence[Mapping[str, Any]]) -> Any:
    import wandb

    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = wandb.Table(columns, allow_mixed_types=True)
    # The constructor would infer each cell's type in vain.
    table.data = [[_plain(row.get(column)) for column in columns] for row in rows]
    return table


def _plain(value: Any) -> Any:
    return writable(value) if isinstance(value, str) else value
