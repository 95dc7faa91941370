"""Write docs/options.md, docs/columns.md and docs/api.md from the declarations in the source.

scripts/run scripts/reference.py
"""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import asr_sr_bench
from asr_sr_bench import api
from asr_sr_bench.common.records import AVERAGED, CLEAN, INTERNAL, OF_A_MEASURE, Record
from asr_sr_bench.measures import Measure
from asr_sr_bench.measures.refusals import REFUSED
from asr_sr_bench.options.schema import BenchOptions, CommonOptions, TrainOptions
from asr_sr_bench.options.section import Section
from asr_sr_bench.results.cell import CELL_COLUMNS
from asr_sr_bench.results.list_figures import LIST_COLUMNS
from asr_sr_bench.results.speed import SPEED_COLUMNS
from asr_sr_bench.results.summary import SUMMARY_COLUMNS
from asr_sr_bench.tasks.catalog import BUILT_IN_MEASURES

DOCS = Path(__file__).parents[1] / "docs"
NAMES = ("evaluate", "train", "load_run", "Run", "Embedder", "Classifier", "Transcriber", "Detector", "UserError")
_MEMBERS = {"Run": ("cells", "utterances", "groups", "listen")}
_ORIGIN = "<!-- Made by scripts/reference.py. Edit the source. -->"
_CODE = re.compile(r"`[^`]+`|\[[^]]+\]|[a-z][\w.]*=[^\s,;]+|\b[a-z]+[._:][\w.]*[\w/]")

_ABOUT_OPTIONS = """\
Each option is shown with its default, if it has one. [Writing options](running.md#writing-options) gives the syntax,
and `--help` also lists every model, attack, defense, channel and preset."""
_ABOUT_COLUMNS = """\
`results.csv` has a row for each cell, and `utterances.csv` a row for each item of a cell. Rates are fractions, and
an empty field is undefined or does not apply. An item that is judged several times has the mean of its draws.

- The prefix `clean_` means clean audio. The twin column is measured under the cell's attack and channel.
- The suffixes `_low` and `_high` give the [95% interval](reports.md#intervals), and `_n` counts a figure's items.
- `_undefined` counts the items that a mean leaves out, and `_kind` names the worst kind of spoof.
- `_nearest` marks an EER as ASVspoof's scorer takes it, without interpolation.
- A swept parameter, and each name in `group_by`, adds a column of its own."""
_ABOUT_MEASURES = """\
These are columns of `results.csv`. In `utterances.csv`, an item's counts have the same names, or those in brackets."""
_ABOUT_MEANS = """\
`utterances.csv` has each item's value, and `results.csv` has the mean, failed attacks included."""


def pages() -> dict[str, str]:
    """The text of each page, by the name of its file."""
    made = {
        "options.md": ("Options", _options()),
        "columns.md": ("Columns", _columns()),
        "api.md": ("Python reference", _api()),
    }
    return {name: "\n\n".join([f"# {title}", _ORIGIN, *parts]) + "\n" for name, (title, parts) in made.items()}


def _options() -> list[str]:
    shared = [name for name, field in CommonOptions.model_fields.items() if field.description]
    parts = [_ABOUT_OPTIONS, "## Both commands", *_section(CommonOptions, shared)]
    for schema in (BenchOptions, TrainOptions):
        own = [name for name in schema.model_fields if name not in shared]
        parts += [f"## `{schema.command}.py`", *_section(schema, own)]
    return parts


def _section(schema: type[Section], names: Iterable[str], prefix: str = "") -> list[str]:
    """A list of its plain options, and then each of its groups under a heading."""
    entries, groups = [], []
    for name in names:
        default, meaning = schema.model_fields[name].default, schema.model_fields[name].description
        if isinstance(default, Section):
            inner = type(default)
            groups += [f"### `{name}`: {_with_code(str(meaning))}", *_section(inner, inner.model_fields, f"{name}.")]
        else:
            entries.append(_entry(_as_typed(prefix + name, default), str(meaning)))
    return ["\n".join(entries), *groups]


def _as_typed(name: str, default: Any) -> list[str]:
    """An option with its default, in the words of a command line."""
    if isinstance(default, dict):
        return [name, *(f"{name}.{key}={value}" for key, value in default.items())]
    if default in (None, []):
        return [name]
    return [name + "=" + json.dumps(default, default=str, separators=(",", ":")).replace('"', "")]


def _columns() -> list[str]:
    measures = dict.fromkeys((*BUILT_IN_MEASURES, REFUSED))
    fields = _fields()
    means = {name: meaning for name, meaning in fields.items() if name in AVERAGED}
    others = {name: meaning for name, meaning in fields.items() if name not in AVERAGED}
    return [
        _ABOUT_COLUMNS,
        *("## The cell", _listed(CELL_COLUMNS)),
        *("## Measures", _ABOUT_MEASURES, "\n".join(map(_measure, measures))),
        *("## In both files", _ABOUT_MEANS, _listed(means)),
        *("## Only in `results.csv`", _listed(SUMMARY_COLUMNS | SPEED_COLUMNS)),
        *("### Trial lists and spoofs", _listed(LIST_COLUMNS)),
        *("## Only in `utterances.csv`", _listed(others)),
    ]


def _fields() -> dict[str, str]:
    """The meanings of the columns of utterances.csv, but for those that a measure explains."""
    declared = {name: get_args(kind)[1:] for name, kind in Record.__annotations__.items()}
    meanings = {}
    for name, (meaning, *marks) in declared.items():
        if meaning == CLEAN:
            meanings[name] = declared[name.removeprefix("clean_")][0]
        elif meaning != OF_A_MEASURE and INTERNAL not in marks:
            meanings[name] = meaning
    return meanings


def _measure(measure: Measure) -> str:
    """The counts of a balanced measure are those of the accuracy, which lists them."""
    columns = measure.columns
    counts = [name for name in (columns.adversarial, columns.size) if name and name not in measure.headings]
    brackets = f" ({_names(counts)})" if counts and not measure.balanced else ""
    return f"- {_names(filter(None, measure.headings))}{brackets}: {measure.meaning}"


def _listed(meanings: Mapping[str, str]) -> str:
    """Columns that have one meaning share a line."""
    names: dict[str, list[str]] = {}
    for name, meaning in meanings.items():
        names.setdefault(meaning, []).append(name)
    return "\n".join(_entry(own, meaning) for meaning, own in names.items())


def _entry(names: Iterable[str], meaning: str) -> str:
    return f"- {_names(names)}: {_with_code(meaning)}."


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _with_code(text: str) -> str:
    """With backticks around whatever is plainly a name or a setting, which --help shows bare."""
    return _CODE.sub(lambda found: f"`{found[0].strip('`')}`", text)


def _api() -> list[str]:
    assert set(NAMES) == set(asr_sr_bench.__all__)
    parts = [_markdown(api)]
    for name in NAMES:
        thing = getattr(api, name)
        parts += [f"## `{name}{'' if name in ('Run', 'UserError') else _signature(thing)}`", _markdown(thing)]
        for member in _MEMBERS.get(name, ()):
            parts += [f"### `{name}.{member}{_signature(getattr(thing, member))}`", _markdown(getattr(thing, member))]
    return parts


def _signature(thing: Any) -> str:
    if not callable(thing):
        return ""
    given = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))


def _markdown(thing: Any) -> str:
    return "\n\n".join(_block(block) for block in (inspect.getdoc(thing) or "").split("\n\n"))


def _block(block: str) -> str:
    heading, _, body = block.partition("\n")
    if block.startswith(">>>"):
        return f"```pycon\n{block}\n```"
    if heading not in ("Args:", "Raises:"):
        return block
    lead = "Raises " if heading == "Raises:" else ""
    return re.sub(r"^(\w+):", rf"- {lead}`\1`:", textwrap.dedent(body), flags=re.MULTILINE).replace("\n    ", "\n  ")


if __name__ == "__main__":
    for page, text in pages().items():
        (DOCS / page).write_text(text, encoding="utf-8")
