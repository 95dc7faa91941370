"""What a run was made on and with, what its names mean, and what its reader should know."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import PurePath

from asr_sr_bench.common.records import Row
from asr_sr_bench.plugins.components import config_texts
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.flags import evidence
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, group, on_corpus
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import counted

_SYNTHETIC = re.compile(r"[\\/]synthetic-v\d+-\d+x\d+[\\/]")
_ERRORS_SHOWN = 5
_TERMS = (
    "Brackets and whiskers are 95% intervals. They show how much a rate depends on which utterances were tested, and "
    "do not cover other corpora, other trainings or other conditions."
)
_BUDGET = (
    "A budget limits the attacker. With ε, no sample moves by more than that, on a scale where audio lies between −1 "
    "and 1. With an SNR, the added noise stays that far below the speech."
)
_DRAWS = (
    "A randomized system is judged on several fresh draws. An utterance counts as the share of them that were right, "
    "and the examples show the first."
)


def terms(results: Sequence[CellResult]) -> Chapter:
    """The meanings of its measures, what was tested, and with which settings."""
    text = [*dict.fromkeys(measure.meaning for result in results for measure in result.cell.declared.all), _TERMS]
    if any(map(attacked, results)):
        text.append(_BUDGET)
    by_model = group(results, lambda result: (result.cell.label("model"), result.cell.task))
    tables = [
        Table("data", "What was tested", [_data_row(*key, own) for key, own in by_model.items()]),
        Table("settings", "What the names mean, and their settings", _settings(results)),
    ]
    return Chapter("terms", "Terms and settings", " ".join(text), tables)


def notes(run: Run) -> Iterator[str]:
    """What was left out, the notes of the run's parts, and its commonest errors."""
    yield from (f"Left out, and so in no figure: {reason}." for reason in run.left_out)
    yield from evidence(run.results)
    cells = [result.cell for result in run.results]
    for note, own in group((cell for cell in cells if cell.traits.note), lambda cell: cell.traits.note).items():
        defenses = ", ".join(dict.fromkeys(cell.defense for cell in own if cell.defense != UNDEFENDED))
        yield f"{defenses}: {note}" if defenses else note
    if any(cell.traits.randomized for cell in cells):
        yield _DRAWS
    tables_once = {result.cell.key: result.records for result in run.results}.values()
    errors = Counter(record["error"] for records in tables_once for record in records if "error" in record)
    yield from (f"Failed, {counted(count, 'time')}: {error}" for error, count in errors.most_common(_ERRORS_SHOWN))


def on_synthetic_voices(results: Sequence[CellResult]) -> str:
    """A sentence that says which figures are of the demonstration's voices; empty if none are."""
    models = group(results, lambda result: result.cell.label("model"))
    synthetic = [model for model, own in models.items() if any(_synthetic(result.cell) for result in own)]
    if not synthetic:
        return ""
    which = f"On synthetic voices: {', '.join(synthetic)}"
    if len(synthetic) == len(models):
        which = "A demonstration on synthetic voices"
    return f"{which}. Those figures show how the tool works, not how real speech fares."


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
    sizes = {"Speakers": len(speakers) or None, "Utterances": len(items)}
    return {"Model": model, "Task": task, "Corpus": corpus, **sizes, "Seed": ", ".join(seeds)}


def _settings(results: Sequence[CellResult]) -> list[Row]:
    """A row for each part and each way in which it was set. A sweep is one row."""
    users: dict[tuple[str, str, str], list[str]] = {}
    for model, own in group(results, lambda result: result.cell.label("model")).items():
        values: dict[tuple[str, str], dict[str, dict[str, None]]] = {}
        for option, value in ((option, value) for result in own for option, value in result.cell.params.items()):
            kind, _, rest = option.partition(".")
            name, _, parameter = rest.rpartition(".")
            if name not in ("", "none") and value is not None:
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
