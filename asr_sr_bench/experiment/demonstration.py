"""The first command: two models on synthetic voices, and what their grid shows in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from asr_sr_bench.data.synthetic import synthesise_corpus
from asr_sr_bench.experiment.config import merge_options
from asr_sr_bench.experiment.options import BenchOptions, TrainOptions
from asr_sr_bench.experiment.runner import Finished
from asr_sr_bench.experiment.session import say
from asr_sr_bench.experiment.training import train
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, group
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.summary import CellResult

_NOTICE = "These voices are synthetic (espeak-ng), so the figures show how the tool works, not how real speech fares."
_NEXT = """To test real speech (LibriSpeech's layout, a folder per speaker, or a manifest):
  python bench.py data.root=DIR models=whisper preset=audit
  python train.py data.root=DIR preset=robust
  python bench.py data.root=DIR models=runs/robust attacks=auto"""
_SMALL = {"batch_size": 16, "crop_seconds": 1.5}
# By the model's name: its folder, and its training.
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "standard": ("model", {"epochs": 20}),
    "robust": ("robust", {"preset": "robust", "epochs": 10}),
}


def prepare(options: BenchOptions) -> BenchOptions:
    """Make the corpus and the models inside `out`, once, and return the options that test them."""
    say(f"No data.root was given, so this is a demonstration. {_NOTICE}")
    root = synthesise_corpus(options.out / "demo")
    shared = {"data": options.data.model_copy(update={"root": root}), "wandb": options.wandb}
    one_device = {**options.trainer, "devices": "1", "num_nodes": "1"}
    trained = {}
    for name, (folder, recipe) in _MODELS.items():
        own = {**shared, "trainer": one_device, "out": root.parent / folder}
        training = merge_options(TrainOptions, [recipe | _SMALL]).model_copy(update=own)
        trained[name] = {"type": str(train(training, advise=False))}
    return options.model_copy(update={**shared, "models": list(trained), "model": {**options.model, **trained}})


def concluded(finished: Finished) -> Finished:
    """Options that ask another question than the demonstration's get the usual conclusion."""
    results = [result for result in finished.run.results if attacked(result)]
    plain = all("adversarial_accuracy" in r.row and not r.cell.setting and not r.cell.swept for r in results)
    story = "\n".join(_story(results)) if plain else ""
    return replace(finished, lead=[Section("In short", story)] if story else (), closing=f"\n{_NOTICE}\n{_NEXT}")


def _story(results: Sequence[CellResult]) -> Iterator[str]:
    systems = group(results, lambda result: (result.cell.label("model"), result.cell.label("defense")))
    if bare := systems.get(("standard", UNDEFENDED)):
        yield f"A standard model {_fate(bare)}."
    for (model, defense), cells in systems.items():
        modes = group(cells, lambda result: result.cell.mode)
        if model == "standard" and defense != UNDEFENDED and {"non_adaptive", "adaptive"} <= modes.keys():
            yield (
                f"Behind the defense {defense}, it keeps {_least(modes['non_adaptive'])} against an attacker who does "
                f"not know of the defense, and {_least(modes['adaptive'])} against one who does."
            )
    if robust := systems.get(("robust", UNDEFENDED)):
        yield f"A model trained with preset=robust {_fate(robust)}."


def _fate(cells: Sequence[CellResult]) -> str:
    clean = cells[0].row["clean_accuracy"]
    return f"names the right speaker in {clean:.0%} of the clean clips, and under attack in {_least(cells)}"


def _least(cells: Sequence[CellResult]) -> str:
    """The lowest accuracy, and its attack. Of attacks that tie, the strongest is named, and it is listed last."""
    worst = min(reversed(cells), key=lambda result: result.row["adversarial_accuracy"])
    return f"{worst.row['adversarial_accuracy']:.0%} ({worst.cell.label('attack')})"
