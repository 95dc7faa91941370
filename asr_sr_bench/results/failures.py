"""The clips on which a run's systems failed, as a manifest to replay on the next model."""

import json
import os
from pathlib import Path

from asr_sr_bench.audio.excerpt import parse_source
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.measures.labels import kind_of
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.grouping import attacked, distinct, exposed
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

MANIFEST = "failures.jsonl"


def write_failures(run: Run) -> None:
    """Write each failing clip once. One that was changed and not saved cannot be replayed, and is left out."""
    rows: dict[str, Row] = {}
    for result in distinct(run.results):
        changed = attacked(result) or exposed(result)
        for record in result.judged:
            failed = record["success"] > 0.5 if changed else record.get("correct", 1) < 0.5
            source = record.get("audio") or (None if changed and record.get("l0") != 0 else record.get("source"))
            if failed and source and source not in rows:
                rows[source] = _row(run.out, result, record, source, len(rows) + 1)
    (run.out / MANIFEST).unlink(missing_ok=True)
    if rows:
        write_text(run.out / MANIFEST, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows.values()))


def _row(out: Path, result: CellResult, record: Record, source: str, number: int) -> Row:
    path, excerpt = parse_source(source)
    inside = path.is_absolute() and path.is_relative_to(out.resolve())
    name = "".join(character if character.isprintable() else "_" for character in record["id"])
    cell, is_cut = result.cell, (excerpt.start, excerpt.end) != (0, None)
    row: Row = {
        "id": f"{number}-{name}",
        "audio_filepath": os.fspath(path.relative_to(out.resolve()) if inside else path),
        "offset": excerpt.start if is_cut else None,
        "end": excerpt.end,
        "channel": excerpt.channel,
        "text": record.get("label") if cell.declared.transcribes else None,
        "speaker": record.get("speaker"),
        "spoof": kind_of(record.get("label")) or None,
        "language": cell.params.get("language"),
        "failed_as": record.get("prediction"),
        "found_by": cell.name,
        "needs_channel": cell.label("channel") if attacked(result) and cell.channel != NO_CHANNEL else None,
    }
    return {column: value for column, value in row.items() if value is not None}
