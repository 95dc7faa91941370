"""The way in from Python. These functions call what bench.py and train.py call.

The examples share a toy: two speakers who differ only in the mean of their samples, and a model that reads it.

>>> import numpy as np
>>> import torch
>>> import asr_sr_bench as asb
>>> noise = np.random.default_rng(0).normal(0, 0.01, (12, 4000))
>>> means = {"down": -0.005, "up": 0.005}
>>> clips = [{"audio": row + means[name], "speaker": name} for row, name in zip(noise, ["down", "up"] * 6)]
>>> model = asb.Classifier(lambda audio: audio.mean(1, keepdim=True) * torch.tensor([-100, 100]), ["down", "up"])
"""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from asr_sr_bench.common.files import writable
from asr_sr_bench.common.process_state import borrowed, isolated
from asr_sr_bench.data.in_memory import write_corpus, write_sentences
from asr_sr_bench.data.key_terms import write_key_terms
from asr_sr_bench.detectors.adapter import Detector
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.adapters import Classifier, Embedder, Transcriber
from asr_sr_bench.options.keywords import options_of
from asr_sr_bench.options.merging import Options
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from asr_sr_bench.plugins.live_objects import reached_modules
from asr_sr_bench.results import run as stored
from asr_sr_bench.session import ranks
from asr_sr_bench.studies import dispatch
from asr_sr_bench.training import training

if TYPE_CHECKING:
    import pandas

    from asr_sr_bench.report.notebook import Html

__all__ = ["Classifier", "Detector", "Embedder", "Run", "Transcriber", "UserError", "evaluate", "load_run", "train"]

T = TypeVar("T")
_WRITERS: dict[str, Callable[[Any, Path], Path]] = {"texts": write_sentences, "key_terms": write_key_terms}
"""The options that take a list in place of a file, each with what writes that file."""


@dataclass(frozen=True, repr=False)
class Run(stored.Run):
    """What `evaluate` and `load_run` return. In a notebook it shows its verdict, and plays some of its attacks.

    Its tables are pandas DataFrames with the rows of the CSV files, and a column for each parameter under its option's
    name. `out` is its folder. `summary` is its answer in a few sentences, and `findings` has all its conclusions,
    the worst first. With `gate=`, its `gate` has `outcome`, `passed`, and a `summary` in Markdown.

    >>> run = asb.evaluate(model, clips, attacks="fgsm", attack={"fgsm": {"epsilon": [0.001, 0.01]}}, modes="adaptive")
    >>> run.cells[["attack.fgsm.epsilon", "adversarial_accuracy"]].values.tolist()
    [[0.001, 1.0], [0.01, 0.0]]
    """

    @cached_property
    def cells(self) -> "pandas.DataFrame":
        """results.csv: one row for each model, task, attack, channel, defense and mode."""
        return self._frame("results")

    @cached_property
    def utterances(self) -> "pandas.DataFrame":
        """utterances.csv: one row for each cell and utterance. `audio` is relative to `out`."""
        return self._frame("utterances")

    @cached_property
    def groups(self) -> "pandas.DataFrame":
        """groups.csv: one row for each cell and group of utterances. Empty for a run without groups."""
        return self._frame("groups")

    @cached_property
    def confusions(self) -> "pandas.DataFrame":
        """confusions.csv: for each cell of a recogniser, how often each word was heard as another, lost or added."""
        return self._frame("confusions")

    def listen(self, rows: "pandas.DataFrame") -> "Html":
        """For a notebook: players for the clean and the adversarial audio of some rows of `utterances`.

        >>> run = asb.evaluate(model, clips, attacks="fgsm", attack={"fgsm": {"epsilon": 0.01}})
        >>> run.listen(run.utterances.query("success == 1").head(2)).count("<audio")
        4
        """
        from asr_sr_bench.report.notebook import players

        everything = [(result, record) for result in self.results for record in result.records]
        unchanged = rows.index.isin(self.utterances.index).all() and "id" in rows
        require(
            unchanged and list(rows["id"]) == list(self.utterances["id"][rows.index]),
            "listen takes rows of this run's `utterances`, with their index and their id column as they are there.",
        )
        return players(self.out, [everything[place] for place in rows.index])

    def _frame(self, table: str) -> "pandas.DataFrame":
        with isolated():
            import pandas

        first, rows = self.tables().get(table, ((), iter(())))
        spread = [_spelled(row | json.loads(row["params"])) for row in rows]
        return pandas.DataFrame(spread, columns=list(dict.fromkeys([*first, *(key for row in spread for key in row)])))

    def __repr__(self) -> str:
        return "\n".join([f"<Run of {len(self.results)} cells in {self.out}>", *self.summary])

    def _repr_html_(self) -> str:
        with isolated():
            from asr_sr_bench.report.notebook import overview

            return overview(self)


def _spelled(row: Mapping[str, Any]) -> dict[str, Any]:
    """The row with its text as the CSV files spell it. Where pyarrow is installed, pandas cannot hold half an emoji."""
    return {writable(name): writable(value) if isinstance(value, str) else value for name, value in row.items()}


def evaluate(models: Any = None, data: Any = None, /, **options: Any) -> Run:
    """Do what bench.py does. Your models, and the state of the process, are left as they were.

    Args:
        models: an adapter, a `SpeakerModel`, `Recogniser` or `SpeakerModule`, a name, or a checkpoint's path.
            Several go in a list, or in a dict by the names that the results are to have.
        data: a folder, a manifest, a DataFrame, or dicts. A row has `audio` (a path, or samples at `sample_rate`, by
            default 16 kHz) and a `speaker` or `text`, and may have any other column of a manifest.
        options: those of bench.py, with a dict for a group, as in `trainer={"devices": 2}`. `attacks` and `defenses`
            take objects as well as names, and `texts` and `key_terms` take lists. Without `out`, the run is in a
            temporary folder that lasts as long as the `Run`.

    Raises:
        UserError: for bad input, before any work. What fails during the work is a row with an `error`.

    >>> from asr_sr_bench.attacks.pgd import PGD
    >>> run = asb.evaluate(model, clips, attacks=[PGD(epsilon=0.01)], defenses=["none", "ms"], modes="adaptive")
    >>> run.cells[["defense", "clean_accuracy", "adversarial_accuracy"]].values.tolist()
    [['none', 1.0, 0.0], ['ms', 1.0, 0.0]]
    """
    with ExitStack() as stack:
        temporary = options.get("out") is None and "config" not in options
        if temporary:
            require(not ranks.launched_by_others(), "Ranks that were started apart need one folder. Give out=.")
            options["out"] = Path(tempfile.mkdtemp(prefix="asr-sr-bench-"), "run")
            stack.callback(shutil.rmtree, options["out"].parent, ignore_errors=True)
        run = _call(BenchOptions, _bench, models, data, options)
        if temporary:
            weakref.finalize(run, stack.pop_all().close)
        return run


def train(models: Any = None, data: Any = None, /, **options: Any) -> Path:
    """Do what train.py does, and return the path of the checkpoint, or of a fine-tuned recogniser's folder.

    Args:
        models: a name, or your own subclass of `SpeakerModel`; by default AudioNet.
        data: as for `evaluate`.
        options: those of train.py. `adversarial`, `augment` and `defenses` take objects as well as names. A defense of
            your own is given as its class, since the checkpoint has to build it again.

    >>> asb.train("audionet", clips, epochs=1, crop_seconds=0.2, out="runs/first").as_posix()
    'runs/first/model.ckpt'
    """
    return _call(TrainOptions, training.train, models, data, options)


def load_run(out: str | Path, group_by: str | Sequence[str] = ()) -> Run:
    """The latest results in a folder that `evaluate` or bench.py wrote, as far as they have come.

    `group_by` breaks them down anew, with nothing run or written.

    >>> _ = asb.evaluate(model, clips, attacks="none", modes="adaptive", out="runs/clean")
    >>> len(asb.load_run("runs/clean").utterances)
    12
    """
    return _framed(stored.load_run(Path(out).expanduser(), [group_by] if isinstance(group_by, str) else group_by))


def _bench(options: BenchOptions) -> Run:
    finished = dispatch.run_bench(options)
    return _framed(finished.run) if finished else Run(options.out, [])


def _framed(run: stored.Run) -> Run:
    return Run(run.out, run.results, run.left_out, run.gate)


def _call(schema: type[Options], work: Callable[[Options], T], models: Any, data: Any, keywords: dict[str, Any]) -> T:
    models = _given_once(models, keywords, "models", lambda value: True)
    models = _given_once(models, keywords, "model", lambda value: not isinstance(value, Mapping))
    data = _given_once(data, keywords, "data", _is_corpus)
    require(data is None or "root" not in keywords.get("data", {}), "data is given twice.")
    rows_in_memory = data is not None and not isinstance(data, str | os.PathLike)
    lists = {name: keywords[name] for name in _WRITERS if isinstance(keywords.get(name), list | tuple | set)}
    if models is not None:
        keywords["models"] = models
    if data is not None:
        keywords["data.root"] = "in memory" if rows_in_memory else data
    keywords |= dict.fromkeys(lists, "in memory")
    with isolated(), ExitStack() as stack:
        options, objects = options_of(schema, keywords)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) if options.dry_run else options.out / "corpus"
        if rows_in_memory:
            written = options.data.model_copy(update={"root": write_corpus(data, folder)})
            options = options.model_copy(update={"data": written})
        for name, lines in lists.items():
            ordered = sorted(lines) if isinstance(lines, set) else lines
            options = options.model_copy(update={name: _WRITERS[name](ordered, folder)})
        for module in reached_modules(objects):
            stack.enter_context(borrowed(module))
        call = partial(work, options)
        return ranks.in_own_process(call) if ranks.needs_launching(options.trainer) and not options.dry_run else call()


def _given_once(positional: Any, keywords: dict[str, Any], name: str, is_it: Callable[[Any], bool]) -> Any:
    """An argument that may come by position or by keyword. `model=` and `data=` may instead be groups of options."""
    if name not in keywords or not is_it(keywords[name]):
        return positional
    require(positional is None, f"{name} is given twice.")
    return keywords.pop(name)


def _is_corpus(value: Any) -> bool:
    return not isinstance(value, Mapping) or "audio" in value or "path" in value
