"""From checked options to finished work. The commands and the Python functions both come in here."""

from dataclasses import replace
from pathlib import Path

from asr_sr_bench.experiment.config import merge_options
from asr_sr_bench.experiment.options import BenchOptions, TrainOptions
from asr_sr_bench.experiment.runner import Finished, Plan, run_plan
from asr_sr_bench.experiment.session import say
from asr_sr_bench.experiment.specs import AsdfSpec, AuditSpec, GenerationSpec, GridSpec, Setup
from asr_sr_bench.experiment.training_spec import TrainingSpec
from asr_sr_bench.results.store import Store

_NOTICE = "These voices are synthetic (espeak-ng), so the figures show how the tool works, not how real speech fares."
_NEXT = """To test real speech (LibriSpeech's layout, a folder per speaker, or a manifest):
  python train.py data.root=DIR out=runs/std
  python bench.py data.root=DIR models=runs/std/model.ckpt "defenses=[none,qt,fc_o_k]" limit=40 out=runs/grid"""


def run_bench(options: BenchOptions) -> Finished | None:
    """Each kind of work is imported only when it is wanted."""
    setup = Setup.of(options)
    if options.save_workspace:
        from asr_sr_bench.experiment.workspace import save_workspace

        save_workspace(setup)
        return None
    if options.compare:
        from asr_sr_bench.experiment.compare import compare

        return compare(options.compare, setup)
    if options.wants_demo:
        return _run_demo(options)
    if options.names_no_work:
        from asr_sr_bench.experiment.compare import regroup

        return regroup(setup)
    return run_plan(_plan(options, setup), setup)


def run_train(options: TrainOptions) -> Path:
    from asr_sr_bench.experiment.training import train

    return train(TrainingSpec.of(options), Setup.of(options))


def _plan(options: BenchOptions, setup: Setup) -> Plan:
    store = Store(options.out)
    if options.mutator:
        from asr_sr_bench.experiment.plans.asdf import AsdfPlan

        return AsdfPlan(AsdfSpec.of(options), store)
    if options.texts:
        from asr_sr_bench.experiment.plans.generation import GenerationPlan

        return GenerationPlan(GenerationSpec.of(options), store)
    if options.audit.minutes:
        from asr_sr_bench.experiment.plans.audit import AuditPlan

        return AuditPlan(AuditSpec.of(options), store, setup)
    from asr_sr_bench.experiment.plans.grid import GridPlan

    return GridPlan(GridSpec.of(options), store)


def _run_demo(options: BenchOptions) -> Finished | None:
    """A small grid on synthetic voices. The corpus and the model are made once, inside `out`."""
    from asr_sr_bench.data.synthetic import synthesise_corpus

    say(f"No data.root was given, so this is a demonstration. {_NOTICE}")
    root = synthesise_corpus(options.out / "demo")
    training = merge_options(TrainOptions, [{"epochs": 20, "batch_size": 16, "crop_seconds": 1.5}])
    shared = {"data": options.data.model_copy(update={"root": root}), "wandb": options.wandb}
    one_device = {**options.trainer, "devices": "1", "num_nodes": "1"}
    checkpoint = run_train(training.model_copy(update={**shared, "trainer": one_device, "out": root.parent / "model"}))
    finished = run_bench(options.model_copy(update={**shared, "models": [str(checkpoint)]}))
    return finished and replace(finished, closing=f"\n{_NOTICE}\n{_NEXT}")
