"""bench.py compare=[a,b]: one report over several run folders, with nothing run."""

from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.session import say
from asr_sr_bench.errors import require
from asr_sr_bench.report.build import write_report
from asr_sr_bench.report.combine import combine, name_runs
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.terminal import print_sections


def run_compare(options: BenchOptions) -> int:
    """The folders are only read, and may still be running. Returns the exit status."""
    runs, out = name_runs([folder.expanduser() for folder in options.compare]), options.out
    require(
        not (out / "store").exists() and not (out / "config.yaml").exists(),
        f"out={out} holds a run, and the comparison would replace its files. Give it an out= of its own.",
    )
    run, sections = combine(runs, out)
    if options.dry_run:
        say(f"{len(run.results)} cells from {', '.join(runs)} would be compared in {out}.")
        return 0
    run.write_tables()
    report = write_report(run, sections, title=" vs ".join(runs))
    print_sections(report.summary)
    if tables := {table.caption: table.rows for table in (*report.successes, *report.between_models)}:
        print_sections([Section("Across the runs", tables=tables)])
    if len(runs) > 1 and report.verdicts and not report.between_models:
        say("No paired test across the runs: no two of them share a task, a budget and test utterances.")
    say(f"The report is {report.path}")
    return 0
