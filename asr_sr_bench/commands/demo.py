"""What bare bench.py does: a small grid on synthetic voices, with no data, account or download."""

from asr_sr_bench.commands.config import load_options
from asr_sr_bench.commands.grid import run_grid
from asr_sr_bench.commands.options import BenchOptions, TrainOptions
from asr_sr_bench.commands.session import say
from asr_sr_bench.commands.train import run_train
from asr_sr_bench.data.synthetic import synthesise_corpus

_NOTICE = "These voices are synthetic (espeak-ng), so the figures show how the tool works, not how real speech fares."
_NEXT = """To test real speech (LibriSpeech's layout, a folder per speaker, or a manifest):
  python train.py data.root=DIR out=runs/std
  python bench.py data.root=DIR models=runs/std/model.ckpt "defenses=[none,qt,fc_o_k]" limit=40 out=runs/grid"""


def run_demo(options: BenchOptions) -> int:
    """The corpus and the model are made once, inside `out`. The grid takes the user's other options."""
    say(f"No data.root was given, so this is a demonstration. {_NOTICE}")
    root = synthesise_corpus(options.out / "demo")
    training = load_options(TrainOptions, "train", ["epochs=20", "batch_size=16", "crop_seconds=1.5"])
    shared = {"data": options.data.model_copy(update={"root": root}), "wandb": options.wandb}
    one_device = {**options.trainer, "devices": "1", "num_nodes": "1"}
    checkpoint = run_train(training.model_copy(update={**shared, "trainer": one_device, "out": root.parent / "model"}))
    status = run_grid(options.model_copy(update={**shared, "models": [str(checkpoint)]}))
    say(f"\n{_NOTICE}\n{_NEXT}")
    return status
