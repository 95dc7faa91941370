"""Several run folders as one run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.results.run import Run, load_run
from asr_sr_bench.results.sections import Section, read_sections


def name_runs(folders: Sequence[Path]) -> dict[str, Path]:
    """Each folder once, under its path from the folder that holds them all."""
    resolved = list(dict.fromkeys(folder.resolve() for folder in folders))
    parent = os.path.commonpath([folder.parent for folder in resolved])
    return {folder.relative_to(parent).as_posix(): folder for folder in resolved}


def combine(
    runs: dict[str, Path], out: Path, group_by: Sequence[str] = (), key_terms: Sequence[str] = ()
) -> tuple[Run, dict[Path, list[Section]]]:
    """All their cells, and each folder's own sections.

    Models take their run's name in front, because one name can mean other weights, enrollment or audio in another
    run. Records gain their `item` key, on which runs are paired, and their audio paths become absolute.
    """
    results, sections, left_out = [], {}, []
    for name, folder in runs.items():
        run = load_run(folder, group_by, key_terms)
        left_out += [f"{name}: {reason}" for reason in run.left_out]
        for result in run.results:
            cell = replace(result.cell, model=f"{name}: {result.cell.model}")
            records = [_located(record, folder) | {"item": item} for item, record in result.by_item.items()]
            results.append(
                replace(result, cell=cell, records=records, row=result.row | {"model": cell.model, "run": name})
            )
        sections[folder] = [replace(section, title=f"{name}: {section.title}") for section in read_sections(folder)]
    return Run(out, results, left_out), sections


def _located(record: Record, folder: Path) -> Record:
    paths = {"source": record.get("source"), "audio": record.get("audio")}
    return record | as_record({column: str(folder / path) for column, path in paths.items() if path})
