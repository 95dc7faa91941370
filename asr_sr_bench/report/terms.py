"""What a run was made on and with, and what its names mean."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from asr_sr_bench.components import config_texts
from asr_sr_bench.records import Row
from asr_sr_bench.report.tables import Table
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.grouping import group, on_corpus
from asr_sr_bench.results.summary import CellResult

_SYNTHETIC = re.compile(r"[\\/]synthetic-v\d+-\d+x\d+[\\/]")


def on_synthetic_voices(results: Sequence[CellResult]) -> list[str]:
    """The models that were tested on the demonstration's."""
    return list(group((r.cell for r in results if _synthetic(r.cell)), lambda cell: cell.label("model")))


def term_tables(results: Sequence[CellResult]) -> list[Table]:
    by_model = group(results, lambda result: (result.cell.label("model"), result.cell.task))
    return [
        Table("data", "What was tested", [_data_row(*key, own) for key, own in by_model.items()]),
        Table("settings", "What the names mean, and their settings", _settings(results)),
    ]


def _synthetic(cell: Cell) -> bool:
    return bool(_SYNTHETIC.search(next(iter(cell.items.values()), "")))


def _data_row(model: str, task: str, results: Sequence[CellResult]) -> Row:
    cells = [result.cell for result in results]
    items = {item: path for cell in cells for item, path in cell.items.items()}
    speakers = {about.get("speaker") for cell in cells for about in cell.about.values()} - {None}
    folders = [PurePath(path).parent.parts[1:] for path in items.values()]
    shared = list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False)))
    corpus = "".join(names[0] for names in shared[-1:])  # the rest of a path is its owner's business
    if _synthetic(cells[0]) or not on_corpus(results[0]):
        corpus = f"synthetic speech ({cells[0].params.get('tts', 'the demonstration')})"
    seeds = dict.fromkeys(str(cell.params["seed"]) for cell in cells if "seed" in cell.params)
    return {"Model": model, "Task": task, "Corpus": corpus, "Speakers": len(speakers) or None} | {
        "Utterances": len(items),
        "Seed": ", ".join(seeds),
    }


def _settings(results: Sequence[CellResult]) -> list[Row]:
    """A row for each part and each way in which it was set. A sweep is one row."""
    users: dict[tuple[str, str, str], list[str]] = {}
    for model, own in group(results, lambda result: result.cell.label("model")).items():
        values: dict[tuple[str, str], dict[str, dict[str, None]]] = {}
        for option, value in ((option, value) for result in own for option, value in result.cell.params.items()):
            kind, _, rest = option.partition(".")
            name, _, parameter = rest.rpartition(".")
            if name and value is not None:
                values.setdefault((kind, name), {}).setdefault(parameter, {})[str(value)] = None
        for part, settings in values.items():
            text = "; ".join(f"{parameter} = {', '.join(each)}" for parameter, each in settings.items())
            users.setdefault((*part, text), []).append(model)
    several = len({result.cell.label("model") for result in results}) > 1
    return [
        {"Name": name, "Kind": kind, "What it is": _meaning(kind, name), "Settings": text}
        | {"Used with": ", ".join(models) if several else None}
        for (kind, name, text), models in sorted(users.items())
    ]


def _meaning(kind: str, name: str) -> str | None:
    """The first line of its config."""
    known = config_texts(kind) if kind in ("model", "attack", "defense", "channel", "voice") else {}
    return known[name].splitlines()[0].lstrip("# ") if name in known else None
