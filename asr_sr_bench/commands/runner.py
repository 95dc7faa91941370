"""What every kind of bench.py run shares: cells go through the Trainer into the store, and are exported from it."""

import sys
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pytorch_lightning import Callback, LightningDataModule, LightningModule

from asr_sr_bench.callbacks.memory import ReturnMemory
from asr_sr_bench.callbacks.progress import NamedProgressBar
from asr_sr_bench.callbacks.stream_results import StreamResults
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.session import Session, is_rank_zero, open_session, say
from asr_sr_bench.files import write_text
from asr_sr_bench.masking import masked
from asr_sr_bench.results.run import Run, load_run
from asr_sr_bench.results.sections import Section, write_sections
from asr_sr_bench.results.store import Cell, Record, Store
from asr_sr_bench.results.terminal import print_run, print_sections

if TYPE_CHECKING:
    from asr_sr_bench.report.build import Report

CELLS_FAILED = 1
_ERRORS_SHOWN = 5
_CELLS_NAMED = 3
ANOTHER_SYSTEM = "the stored ones belong to another system (its weights, code, answers or settings differ)"


def list_cells(options: BenchOptions, cells: Sequence[Cell]) -> int:
    """What `dry_run` prints. It writes nothing."""
    store = Store(options.out)
    _say_what_is_redone(store, cells)
    for cell in cells:
        say(f"{cell.name}: {len(store.pending(cell))} of {len(cell.items)} to do")
    say(f"{len(cells)} cells.")
    return 0


def _say_what_is_redone(store: Store, cells: Sequence[Cell]) -> None:
    """A line for each reason. It reads the last command's grid, so it comes before this one's is written."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        for reason in store.outdated(cell).values():
            counts[reason][cell.name] += 1
    for cell in store.superseded(cells):
        counts[ANOTHER_SYSTEM][cell.name] += len(cell.items)
    for reason, by_cell in counts.items():
        names = "; ".join(list(by_cell)[:_CELLS_NAMED])
        more = f" and {len(by_cell) - _CELLS_NAMED} more" if len(by_cell) > _CELLS_NAMED else ""
        results = "1 result" if by_cell.total() == 1 else f"{by_cell.total()} results"
        say(f"Recomputing {results}: {reason.rstrip('.')}. Cells: {names}{more}.")


class Runner:
    def __init__(self, session: Session, store: Store, cells: Sequence[Cell], save_report: bool) -> None:
        self.session, self.store, self._save_report = session, store, save_report
        self._stream = StreamResults(session.logger, store, cells)

    def test(
        self,
        module: LightningModule,
        data: LightningDataModule,
        callbacks: Sequence[Callback],
        describe: Callable[[int], str],
    ) -> None:
        """Run this rank's batches, then wait for the other ranks. `describe` names a batch for the progress bar."""
        trainer = self.session.trainer([*callbacks, self._stream, ReturnMemory(), NamedProgressBar(describe)])
        trainer.test(module, data, verbose=False)

    def finish(self, sections: Callable[[Run], Sequence[Section]] = lambda run: ()) -> int:
        """Export, print and log the results, with this kind of run's own `sections`. Returns the exit status."""
        if not is_rank_zero():
            return 0
        run = load_run(self.store.out)
        run.write_tables()
        own = sections(run)
        write_sections(run.out, own)
        print_run(run)
        print_sections(own)
        report = _try_report(run) if self._save_report else None
        print_sections(report.summary if report else ())
        self._stream.finish(run, report)
        errors = Counter(record["error"] for result in run.results for record in result.records if "error" in record)
        for error, count in errors.most_common(_ERRORS_SHOWN):
            say(f"Failed, {count} times: {error}")
        say(f"Results are in {run.out / 'results.csv'} and {run.out / 'utterances.csv'}.")
        if report:
            say(f"The report is {report.path}")
        return CELLS_FAILED if errors else 0


def _try_report(run: Run) -> "Report | None":
    """The results are stored and exported by now, so a report that cannot be written does not fail the run."""
    try:
        from asr_sr_bench.report.build import write_report

        return write_report(run)
    except Exception as error:
        log, where = run.out / "errors" / "report.txt", ""
        with suppress(OSError):
            write_text(log, masked(traceback.format_exc()))
            where = f" (traceback in {log})"
        reason = masked(f"{type(error).__name__}: {error}")
        print(f"The results are safe, but the report failed: {reason}{where}", file=sys.stderr)
        return None


@contextmanager
def open_runner(
    options: BenchOptions, cells: Sequence[Cell], left_out: Sequence[str], to_store: Mapping[str, Mapping[str, Record]]
) -> Iterator[Runner]:
    """`left_out` is what cannot be run, each with its reason; `to_store` what planning has learnt, by table."""
    store = Store(options.out)
    tags = [name for cell in cells for name in (cell.task, cell.attack, cell.defense)]
    with open_session(options, "bench", tags) as session:
        if is_rank_zero():
            _say_what_is_redone(store, cells)
            store.write_grid(cells, left_out)
            for table, records in to_store.items():
                store.put(table, records)
        done = sum(len(cell.items) - len(store.pending(cell)) for cell in cells)
        total = sum(len(cell.items) for cell in cells)
        say(f"{len(cells)} cells, {total} results in all" + (f", {done} of them already stored." if done else "."))
        yield Runner(session, store, cells, options.save_report)
