"""The first command: two models on synthetic voices."""

from typing import Any

from asr_sr_bench.common.launcher import program
from asr_sr_bench.data.synthetic import synthesise_corpus
from asr_sr_bench.options.merging import merge_options
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from asr_sr_bench.session.session import say
from asr_sr_bench.training.training import train

_NOTICE = "These voices are synthetic (espeak-ng), so the figures show how the tool works, not how real speech fares."
CLOSING = f"""
{_NOTICE}
To test real speech (LibriSpeech's layout, a folder per speaker, or a manifest):
  {program("bench")} data.root=DIR models=whisper preset=audit
  {program("train")} data.root=DIR preset=robust
  {program("bench")} data.root=DIR models=runs/robust attacks=auto"""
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
