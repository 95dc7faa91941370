"""A run folder's results, read from its store."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.records import Row
from asr_sr_bench.errors import require
from asr_sr_bench.measures import ACCURACY
from asr_sr_bench.results.cell import COLUMNS
from asr_sr_bench.results.checks import Gate
from asr_sr_bench.results.confusions import confusion_rows, has_word_errors, term_rows
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.effects import Effect, effects
from asr_sr_bench.results.findings.choice import Choice, choices_without_attack
from asr_sr_bench.results.findings.finder import find
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.opening import opening
from asr_sr_bench.results.findings.speed import TradeOff, trade_offs
from asr_sr_bench.results.flags import find_flags
from asr_sr_bench.results.grouping import group, settled, subject
from asr_sr_bench.results.groups import group_rows, regrouped
from asr_sr_bench.results.key_terms import with_key_terms
from asr_sr_bench.results.ranking import Ranking
from asr_sr_bench.results.rates import value, worst_counts
from asr_sr_bench.results.speed import speed_columns
from asr_sr_bench.results.store import Cell, Store
from asr_sr_bench.results.summary import CellResult, summarise
from asr_sr_bench.results.trial_lists import with_whole_list
from asr_sr_bench.results.verdict import Verdict, verdicts
from asr_sr_bench.results.wording import system_name

LISTING = ".report-files.json"
"""Names the files of the report in its folder."""

_LISTED_FILE = re.compile(r"(figures|tables)/[a-z0-9-]+\.(png|md|tex)")
_OPTIONAL = ("spoofs.csv", "groups.csv", "verdict.csv", "confusions.csv", "term_errors.csv")
_EXPORTS = ("results.csv", "utterances.csv", *_OPTIONAL, "findings.json", "report.html", "card.md")
_FINDINGS_FORMAT = 1
_CELL = COLUMNS[:6]
_GROUPS = (*COLUMNS, "group_by", "group", "n", "speakers")
_CONFUSIONS = ("reference", "heard", "count", *COLUMNS)
_TERM_ERRORS = ("term", "occurrences", "missed", "false", "heard_as", *COLUMNS)
_RESULTS = (
    *_CELL,
    *("n", "clean_accuracy", "adversarial_accuracy", "success_rate", "r1"),
    *("clean_wer", "adversarial_wer", "linf", "l2", "snr_db", "pesq", "stoi", "flags"),
)
_UTTERANCES = (
    *_CELL,
    *("id", "label", "clean_prediction", "prediction", "success", "queries"),
    *("linf", "l2", "snr_db", "pesq", "stoi", "source", "audio"),
)


@dataclass(frozen=True)
class Run:
    """A run's cells, and all that follows from them.

    Attributes:
        left_out: the cells that could not run, each with its reason.
        gate: what its gate found, if it had one.
    """

    out: Path
    results: list[CellResult]
    left_out: Sequence[str] = ()
    gate: Gate | None = None

    @cached_property
    def effects(self) -> dict[str, list[Effect]]:
        """For each system, what each channel and untargeted attack does to each measure."""
        return {system: effects(own) for system, own in group(self.results, system_name).items()}

    @cached_property
    def choices(self) -> list[Choice]:
        """The models side by side, on clean audio and under each channel."""
        return list(choices_without_attack(self.results))

    @cached_property
    def trade_offs(self) -> list[TradeOff]:
        """The recognisers' accuracy against their speed, on clean audio and under each channel."""
        return list(trade_offs(self.choices))

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Each model's defenses, ranked under each budget."""
        return verdicts(self.results)

    @property
    def rankings(self) -> list[Ranking]:
        return [verdict.ranking for verdict in self.verdicts]

    @cached_property
    def findings(self) -> list[Finding]:
        """findings.json: the run's conclusions. Its weaknesses come first, and the gravest leads."""
        return find(self.results, self.effects, self.group_rows, self.choices, self.trade_offs, self.verdicts, self.out)

    @cached_property
    def summary(self) -> list[str]:
        """The run's answer in a few sentences: its gate's outcome, what to use, what is worst, and what failed."""
        verdict = [self.gate.sentence] if self.gate else []
        return [*verdict, *opening(self.findings)]

    @cached_property
    def group_rows(self) -> dict[Cell, list[Row]]:
        """For each cell, its rows of groups.csv."""
        return {result.cell: group_rows(result) for result in self.results}

    def tables(self) -> dict[str, tuple[Sequence[str], Iterator[Row]]]:
        """By the name of its CSV file: a table's first columns, and its rows."""
        cells = [(result.cell.columns, result.records) for result in self.results]
        groups = [row for rows in self.group_rows.values() for row in rows]
        verdict = [ranking.row(standing) for ranking in self.rankings for standing in ranking.standings]
        spoofs = [row for result in self.results for row in result.spoof_rows]
        optional = {"groups": (_GROUPS, groups), "spoofs": ((*COLUMNS, "spoof"), spoofs), "verdict": ((), verdict)}
        tables: dict[str, tuple[Sequence[str], Iterator[Row]]] = {}
        if any(map(has_word_errors, self.results)):
            tables["confusions"] = _CONFUSIONS, (row for result in self.results for row in confusion_rows(result))
        if any(result.cell.key_terms for result in self.results):
            tables["term_errors"] = _TERM_ERRORS, (row for result in self.results for row in term_rows(result))
        tables |= {name: (first, iter(rows)) for name, (first, rows) in optional.items() if rows}
        return tables | {
            "results": (_RESULTS, (result.row for result in self.results)),
            "utterances": (_UTTERANCES, ({**cell, **record} for cell, records in cells for record in records)),
        }

    def write_tables(self) -> None:
        """Write the CSV files and findings.json."""
        for name in _OPTIONAL:
            (self.out / name).unlink(missing_ok=True)
        for name, (first, rows) in self.tables().items():
            write_csv(self.out / f"{name}.csv", rows, first)
        self.write_findings()

    def write_findings(self) -> None:
        """Write findings.json."""
        findings = [finding.as_data() for finding in self.findings]
        content = {"format": _FINDINGS_FORMAT, "summary": self.summary, "findings": findings}
        write_text(self.out / "findings.json", json.dumps(content, ensure_ascii=False, indent=1))


def report_files(out: Path) -> list[str]:
    """The names of a report's page, charts and tables. Other files in the same folders are not among them."""
    listed = json.loads((out / LISTING).read_bytes()) if (out / LISTING).exists() else []
    return ["report.html", *filter(_LISTED_FILE.fullmatch, listed)]


def card_files(out: Path) -> list[str]:
    """The names of a card's files. In a folder that has had no audit, such files are the user's."""
    return ["card.html", "card.md", "card.json"] if (out / "store" / "audit.json").exists() else []


def require_no_foreign_exports(out: Path) -> None:
    """A folder that none of our commands has used may hold someone's files under the names that we write."""
    ours = any((out / name).exists() for name in ("store", "environment.yaml", LISTING))
    taken = [name for name in _EXPORTS if (out / name).exists()]
    require(ours or not taken, f"out={out} holds {', '.join(taken)}, which would be replaced. Choose another out=.")


def load_run(out: str | Path, group_by: Sequence[str] = (), key_terms: Sequence[str] = ()) -> Run:
    """The latest grid in `out`, as far as it has come, with its flags. `group_by` and `key_terms` replace its own."""
    store = Store(Path(out))
    cells = with_key_terms(store.read_grid(), key_terms)
    results = [read_result(store, cell) for cell in (regrouped(cells, group_by) if group_by else cells)]
    for result, flags in zip(results, find_flags(results), strict=True):
        result.row["flags"] = " ".join(flags)
    for modes in group(results, lambda r: (subject(r), r.cell.label("attack"), r.cell.label("defense"))).values():
        counts = worst_counts(ACCURACY, settled(modes), "adversarial")
        if counts and all(result.has_figures for result in modes):
            for result in modes:
                result.row["worst_case_accuracy"] = value(ACCURACY, counts.values())
    return Run(Path(out), results, store.left_out())


def read_result(store: Store, cell: Cell) -> CellResult:
    """One cell, without the columns that need the whole grid."""
    records = store.records(cell)
    stored = store.known(cell.table)
    result = summarise(cell, records, [item for item in cell.items if item in stored])
    result.row.update(speed_columns(stored[item] for item in result.judged_by_item) if result.has_figures else {})
    return with_whole_list(result, store)
