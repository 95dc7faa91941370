"""bench.py on a corpus: attacks against defenses."""

from asr_sr_bench.callbacks.grid import GridDataModule, RunGrid
from asr_sr_bench.commands.corpus import report_checks
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.plan import make_plan
from asr_sr_bench.commands.runner import list_cells, open_runner
from asr_sr_bench.commands.session import say
from asr_sr_bench.data.splits import by_length


def run_grid(options: BenchOptions) -> int:
    """Returns the exit status."""
    plan = make_plan(options)
    for line in plan.refused:
        say(f"Cannot apply: {line}.")
    for line in plan.notes:
        say(line)
    if options.dry_run:
        return list_cells(options, plan.cells)
    with open_runner(options, plan.cells, plan.refused, plan.to_store) as runner:
        report_checks(plan.checker, options.out, "bench")
        for exam, jobs in plan.exams:
            batches = by_length(exam.utterances, options.batch_size)
            data = GridDataModule(jobs, batches, runner.store, options.data.workers, options.save_audio)
            runner.test(exam.module, data, [RunGrid(data)], data.describe)
        return runner.finish()
