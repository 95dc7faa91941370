"""bench.py with `mutator`: ASDF differential testing of recognisers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import distributed

from asr_sr_bench.asdf.cases import Hearing, Text
from asr_sr_bench.asdf.crossasr_files import write_crossasr_files
from asr_sr_bench.asdf.estimators import rank
from asr_sr_bench.asdf.schedule import iterate
from asr_sr_bench.asdf.study import Study, store_cells
from asr_sr_bench.asdf.summary import metric_rows, write_summary
from asr_sr_bench.callbacks.hearings import CacheHearings, TextsDataModule
from asr_sr_bench.commands.asdf_plan import AsdfPlan, make_asdf_plan
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.runner import ANOTHER_SYSTEM, Runner
from asr_sr_bench.commands.session import Session, is_rank_zero, open_session, say
from asr_sr_bench.results.sections import write_sections


def run_asdf(options: BenchOptions) -> int:
    """Returns the exit status."""
    plan = make_asdf_plan(options)
    study, store, leading = plan.study, plan.cache.store, is_rank_zero()
    for text, reason in study.set_aside.items():
        say(f"Line {text.id} is set aside: {reason}.")
    for line in plan.vetter.notes:
        say(line)
    before = {cell.model for cell in store.read_grid()} if (options.out / "store" / "grid.json").exists() else set()
    for name, table in plan.cache.transcript_tables.items():
        if name in before and not store.known(table):
            say(f"Recomputing the transcripts of {name}: {ANOTHER_SYSTEM}.")
    done = 0 if options.asdf.recompute else plan.cache.count_done(plan.corpus)
    say(
        f"{len(plan.corpus)} corpus texts, {done} of them already stored. Recognisers: {', '.join(study.recognisers)}. "
        f"Transformations: {', '.join(study.transformations) or 'none'}."
    )
    if options.dry_run:
        return 0
    with open_session(options, "bench", ["asr", "asdf", *study.transformations]) as session:
        if leading:
            store.write_grid([])
            write_sections(options.out, [])
            for table, records in plan.vetter.to_store.items():
                store.put(table, records)
        if leading and options.asdf.recompute:
            plan.cache.clear()
        # Which texts a cell has is known only as the iterations end, so cells reach W&B at the finish.
        hear = partial(_hear, plan, Runner(session, store, [], options.save_report), options.save_audio)
        ranking = None if plan.estimator is None else _on_rank_zero(partial(rank, plan.estimator))
        cells = []
        for iteration in iterate(plan.corpus, study.schedule, hear, _on_rank_zero(plan.mutator), ranking):
            study.iterations.append(iteration)
            if leading and iteration.verdicts:
                cells = store_cells(study, store)
                _log(session, study)
        if not leading:
            return 0
        folder = write_crossasr_files(study, options.out)
        status = Runner(session, store, cells, options.save_report).finish(lambda run: write_summary(study, run.out))
        say(f"ASDF's figures are in {options.out / 'asdf_metrics.csv'} and {folder}.")
        return status


def _hear(
    plan: AsdfPlan, runner: Runner, save_audio: bool, texts: Sequence[Text], seconds: float
) -> dict[str, Hearing]:
    """Every rank's hearings, so that all ranks go on to the same decisions."""
    data = TextsDataModule(texts)
    callback = CacheHearings(data, plan.cache, seconds, save_audio)
    runner.test(plan.module, data, [callback], data.describe)
    if not distributed.is_initialized():
        return callback.hearings
    parts: list[dict[str, Hearing]] = [{}] * distributed.get_world_size()
    distributed.all_gather_object(parts, callback.hearings)
    return {text: hearing for part in parts for text, hearing in part.items()}


def _on_rank_zero(function: Callable[..., list[Text]]) -> Callable[..., list[Text]]:
    """Rank 0's result for every rank: a model's output may differ between machines, and the ranks' texts must not."""

    def shared(*arguments: Any) -> list[Text]:
        result = [function(*arguments) if is_rank_zero() else []]
        if distributed.is_initialized():
            distributed.broadcast_object_list(result)
        return result[0]

    return shared


def _log(session: Session, study: Study) -> None:
    if session.logger is not None:
        values = {
            f"asdf/{row['transformation']}/{name}": value
            for row in metric_rows(study)
            for name, value in row.items()
            if isinstance(value, int | float)
        }
        session.logger.log_metrics({"asdf/iteration": len(study.iterations), **values})
