"""The one pipeline: a plan's jobs go through the Trainer into the store, and all else is exported from that."""

import sys
import traceback
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from torch import nn

from asr_sr_bench.callbacks.memory import ReturnMemory
from asr_sr_bench.callbacks.progress import TimeLeft
from asr_sr_bench.callbacks.store_jobs import StoreJobs
from asr_sr_bench.callbacks.stream_results import StreamResults
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.data.key_terms import read_key_terms
from asr_sr_bench.lightning_modules.jobs import JobModule, Share
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.report.gate_files import remove_gate_files, write_gate_files
from asr_sr_bench.results.arrivals import Arrivals
from asr_sr_bench.results.card import Card, make_card
from asr_sr_bench.results.failures import write_failures
from asr_sr_bench.results.gate import GateSpec, check_gate, judge_gate
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.groups import regrouped
from asr_sr_bench.results.key_terms import require_transcripts, with_key_terms
from asr_sr_bench.results.run import Run, card_files, load_run, require_no_foreign_exports
from asr_sr_bench.results.sections import Section, write_sections
from asr_sr_bench.results.store import Cell, Store
from asr_sr_bench.results.wording import counted
from asr_sr_bench.session import earlier
from asr_sr_bench.session.session import Session, is_rank_zero, open_session, say
from asr_sr_bench.studies.estimate import estimate
from asr_sr_bench.studies.misspelt_terms import misspelt_terms
from asr_sr_bench.studies.vetting import Vetter

if TYPE_CHECKING:
    from asr_sr_bench.report.content import Report

ANOTHER_SYSTEM = "the stored ones may belong to another system (its weights, code, answers, settings or release differ)"
_CELLS_NAMED = 3


@dataclass(frozen=True)
class Finished:
    """What a study leaves. There is none after a dry run, or on any rank but the first.

    Attributes:
        sections: the tables that only this kind of study has.
        closing: what to tell the user last.
        card: of an audit.
    """

    run: Run
    sections: Sequence[Section] = ()
    report: "Report | None" = None
    closing: str = ""
    card: Card | None = None


@dataclass(frozen=True)
class Runner:
    session: Session
    store: Store
    stream: StreamResults
    progress: TimeLeft

    def run(self, parts: Iterable[nn.Module], shares: Iterable[Share]) -> None:
        """Run this rank's shares, with the modules that they use on its device, then wait for the other ranks."""
        trainer = self.session.trainer([StoreJobs(self.store), self.stream, ReturnMemory(), self.progress])
        trainer.test(JobModule(parts, shares, self.session.options.data.workers), verbose=False)


class Plan(ABC):
    """A study that is checked and loaded. Making one writes nothing.

    Attributes:
        cells: those that are known before the work starts.
        left_out: what cannot run, each with its reason.
        exact_works: whether `works` are those that its jobs name, rather than a rough guess.
        group_by: the columns to break its results down by, where the user names none.
    """

    exact_works = makes_card = False
    group_by: Sequence[str] = ()

    def __init__(self, store: Store) -> None:
        self.store, self.vetter = store, Vetter(store)
        self.cells: list[Cell] = []
        self.left_out: list[str] = []

    @abstractmethod
    def run(self, runner: Runner) -> None:
        """Give the runner all jobs, in as many rounds as the study needs."""

    def works(self) -> Sequence[Work]:
        """What is still to be asked of each system, for the estimate."""
        return ()

    def references(self) -> Collection[str]:
        """The texts of the utterances that are tested, where a corpus gives them."""
        return ()

    def sections(self, run: Run) -> Sequence[Section]:
        """Write the files that only this kind of study has, and return its parts of the report."""
        return ()

    @property
    def tags(self) -> list[str]:
        return [name for cell in self.cells for name in (cell.task, cell.attack, cell.defense)]

    @property
    def replaces_results(self) -> bool:
        """Whether any result of the last command in this folder will be gone from the tables."""
        return earlier.drops_results(self.store, self.cells)

    def outline(self, dry_run: bool) -> list[str]:
        """What is to be done. It reads the last command's grid, so it comes before this one's is written."""
        cells = [same[0] for same in group(self.cells, lambda cell: cell.key).values()]  # modes may come to the same
        pending = [len(self.store.pending(cell)) for cell in cells]
        if dry_run:
            lines = [f"{c.name}: {count} of {len(c.items)} to do" for c, count in zip(cells, pending, strict=True)]
            return [*self._redone(cells), *lines, counted(len(cells), "cell") + "."]
        total = sum(len(cell.items) for cell in cells)
        stored = f", {total - sum(pending):,} of them already stored" if total > sum(pending) else ""
        size = f"{counted(len(cells), 'cell')} (a system under one condition), {counted(total, 'result')} in all"
        return [*self._redone(cells), f"{size}{stored}."]

    def _redone(self, cells: Sequence[Cell]) -> Iterable[str]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for cell in cells:
            for reason in self.store.outdated(cell).values():
                counts[reason][cell.name] += 1
        for old, cell in earlier.replaced(self.store, cells):
            same_options = digest({name: cell.params.get(name) for name in old.params}) == digest(old.params)
            if same_options and not self.store.known(cell.table):
                counts[ANOTHER_SYSTEM][cell.name] += len(cell.items)
        for reason, by_cell in counts.items():
            names = "; ".join(list(by_cell)[:_CELLS_NAMED])
            more = f" and {len(by_cell) - _CELLS_NAMED} more" if len(by_cell) > _CELLS_NAMED else ""
            yield f"Recomputing {counted(by_cell.total(), 'result')}: {reason.rstrip('.')}. Cells: {names}{more}."


def key_terms_of(options: BenchOptions) -> Sequence[str]:
    return read_key_terms(options.key_terms) if options.key_terms else ()


def run_plan(plan: Plan, options: BenchOptions, gate: GateSpec | None) -> Finished | None:
    store, left_out = plan.store, list(dict.fromkeys(plan.left_out))
    require_no_foreign_exports(store.out)
    terms = key_terms_of(options)
    require_transcripts(plan.cells, terms)
    plan.cells = regrouped(with_key_terms(plan.cells, terms), options.group_by or plan.group_by)
    if gate:
        check_gate(gate, plan.cells, store.out)
    for reason in left_out:
        say(f"Cannot apply: {reason}.")
    misspelt = misspelt_terms(terms, plan.references(), plan.cells[0].language) if terms else []
    for line in [*plan.vetter.notes, *misspelt, *plan.outline(options.dry_run)]:
        say(line)
    progress = estimate(plan.works() if is_rank_zero() else (), options, plan.exact_works)
    if options.dry_run:
        if gate:
            say("A dry run judges no gate.")
        return None
    with open_session(options, plan.tags) as session:
        if is_rank_zero():
            if plan.replaces_results:
                say(f"The tables and any report of the last command are kept in {earlier.keep_tables(store.out)}.")
            store.write_grid(plan.cells, left_out)
            store.put_all(plan.vetter.to_store)
            write_sections(store.out, [])
            remove_gate_files(store.out)
            for name in card_files(store.out):
                (store.out / name).unlink(missing_ok=True)
        stream = StreamResults(session.logger, Arrivals(store, plan.cells))
        plan.run(Runner(session, store, stream, progress))
        if not is_rank_zero():
            return None
        run = load_run(store.out)
        plan.vetter.finish(run)
        finished = export(run, plan.sections, options, gate)
        if plan.makes_card:
            from asr_sr_bench.report.card_files import write_card

            write_card(card := make_card(finished.run), store.out)
            finished = replace(finished, card=card)
        stream.finish(finished.run, finished.report, finished.card)
        return finished


def export(
    run: Run, own_sections: Callable[[Run], Sequence[Section]], options: BenchOptions, gate: GateSpec | None
) -> Finished:
    """Everything that is made from the store."""
    run.write_tables()
    write_failures(run)
    sections = own_sections(run)
    write_sections(run.out, sections)
    if gate:
        run = replace(run, gate=write_gate_files(judge_gate(gate, run), run))
        run.write_findings()  # its summary now opens with the gate's outcome
    return Finished(run, sections, _try_report(run) if options.save_report else None)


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
