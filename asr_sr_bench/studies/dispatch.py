"""From checked options to finished work. The commands and the Python functions both come in here."""

from pathlib import Path

from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from asr_sr_bench.options.specs import AuditSpec, GridSpec, Setup
from asr_sr_bench.report.gate_files import remove_gate_files
from asr_sr_bench.results.store import Store
from asr_sr_bench.studies.runner import Finished, Plan, run_plan
from asr_sr_bench.studies.sentence_specs import AsdfSpec, GenerationSpec


def run_bench(options: BenchOptions) -> Finished | None:
    """Each kind of work is imported only when it is wanted."""
    if (options.gate.baseline or options.gate.require) and not options.dry_run:
        remove_gate_files(options.out)  # a command that is refused must not leave an earlier pass behind
    setup = Setup.of(options)
    if options.save_workspace:
        from asr_sr_bench.session.workspace import save_workspace

        save_workspace(setup)
        return None
    if options.compare:
        from asr_sr_bench.studies.compare import compare

        return compare(options.compare, setup)
    if options.wants_demo:
        from asr_sr_bench.studies.demonstration import concluded, prepare

        finished = run_bench(prepare(options))
        return finished and concluded(finished)
    if options.names_no_work:
        from asr_sr_bench.studies.compare import regroup

        return regroup(setup)
    return run_plan(_plan(options, setup), setup)


def run_train(options: TrainOptions) -> Path:
    from asr_sr_bench.training.training import train

    return train(options)


def _plan(options: BenchOptions, setup: Setup) -> Plan:
    store = Store(options.out)
    if options.mutator:
        require_extra("asdf")
        from asr_sr_bench.studies.plans.asdf import AsdfPlan

        return AsdfPlan(AsdfSpec.of(options), store)
    if options.texts:
        require_extra("generation")
        from asr_sr_bench.studies.plans.generation import GenerationPlan

        return GenerationPlan(GenerationSpec.of(options), store)
    if options.audit.minutes:
        from asr_sr_bench.studies.plans.audit import AuditPlan

        return AuditPlan(AuditSpec.of(options), store, setup)
    from asr_sr_bench.studies.plans.grid import GridPlan

    return GridPlan(GridSpec.of(options), store)
