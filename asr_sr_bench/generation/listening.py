"""The listening study's page: blind, shuffled for each listener, and whole in one file."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.records import Record
from asr_sr_bench.generation.ratings import CODE_PREFIX
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.store import Store

PAGE, KEY = "listening.html", "listening_key.csv"
REFERENCE = "reference"
_TABLE = "listening"


@dataclass(frozen=True)
class _Clip:
    code: str
    sentence: str
    condition: str
    path: Path


def write_kit(run: Run, sentences: int) -> int:
    """A page with every condition of the first sentences that all methods have, and its key. Returns the clips' count.

    The page names a clip only by a code. The store keeps every code, so ratings from an earlier page stay readable.
    """
    clips = sorted(_clips(run, sentences), key=lambda clip: clip.code)
    if not clips:
        return 0
    store = Store(run.out)
    known = store.get(_TABLE)
    store.put(_TABLE, {clip.code: {"condition": clip.condition} for clip in clips if clip.code not in known})
    write_csv(run.out / KEY, [{"File": c.code, "Folder": c.sentence, "Condition": c.condition} for c in clips])
    shown = [
        {"code": clip.code, "sentence": clip.sentence, "audio": base64.b64encode(clip.path.read_bytes()).decode()}
        for clip in clips
    ]
    template = files("asr_sr_bench.generation").joinpath("listening.html").read_text("utf-8")
    study = digest([clip.code for clip in clips])
    write_text(run.out / PAGE, jinja2.Template(template, autoescape=True).render(clips=shown, study=study))
    return len(clips)


def conditions_by_code(out: Path) -> dict[str, str]:
    """The key to every page that was made in this run folder."""
    return {code: entry["condition"] for code, entry in Store(out).get(_TABLE).items()}


def unedited(run: Run) -> set[tuple[str, str]]:
    """The sentences and conditions whose search found nothing, so that their clip is the reference itself."""
    conditions = _conditions(run).items()
    return {(record["id"], name) for name, records in conditions for record in records if record.get("l0") == 0}


def _conditions(run: Run) -> dict[str, Sequence[Record]]:
    """The records of each method, by its name. Where several recognisers were tested, that says which."""
    results = [result for result in run.results if result.judged]
    if len({result.cell.label("model") for result in results}) == 1:
        return {result.cell.label("attack"): result.judged for result in results}
    return {f"{result.cell.label('attack')} on {result.cell.label('model')}": result.judged for result in results}


def _clips(run: Run, sentences: int) -> Iterator[_Clip]:
    """A method that edited no sentence is left out. Of the others, each must have edited a sentence that is played."""
    conditions = _conditions(run)
    edits: dict[str, dict[str, str]] = {}
    for condition, records in conditions.items():
        if edited := {record["id"]: record["audio"] for record in records if record.get("l0") != 0}:
            edits[condition] = edited
    references = {record["id"]: record["source"] for record in next(iter(conditions.values()), ())}
    shared = [name for name in references if all(name in edited for edited in edits.values())]
    for name in shared[:sentences]:
        paths = {REFERENCE: references[name]} | {condition: edits[condition][name] for condition in edits}
        for condition, path in paths.items():
            yield _Clip(CODE_PREFIX + digest(condition, Path(path).parts[-2:]), name, condition, run.out / path)
