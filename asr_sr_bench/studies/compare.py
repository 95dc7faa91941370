"""bench.py compare=[a,b]: one report over several run folders. And group_by= or key_terms= alone. Nothing is run."""

from asr_sr_bench.errors import require
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.report.build import write_report
from asr_sr_bench.results.chapters.verdicts import model_tables
from asr_sr_bench.results.combine import combine, name_runs
from asr_sr_bench.results.gate import GateSpec, check_gate
from asr_sr_bench.results.key_terms import require_transcripts
from asr_sr_bench.results.leads import between_models
from asr_sr_bench.results.run import load_run, require_no_foreign_exports
from asr_sr_bench.results.sections import Section, read_sections
from asr_sr_bench.session.session import say
from asr_sr_bench.studies.runner import Finished, export, key_terms_of


def compare(options: BenchOptions) -> Finished | None:
    """Write one report over the folders of `compare`. They are only read, and may still be running."""
    runs, out = name_runs([folder.expanduser() for folder in options.compare]), options.out
    require(
        not (out / "store").exists() and not (out / "config.yaml").exists(),
        f"out={out} holds a run, and the comparison would replace its files. Give it an out= of its own.",
    )
    require_no_foreign_exports(out)
    terms = key_terms_of(options)
    run, sections = combine(runs, out, options.group_by, terms)
    require_transcripts([result.cell for result in run.results], terms)
    if options.dry_run:
        say(f"{len(run.results)} cells from {', '.join(runs)} would be compared in {out}.")
        return None
    run.write_tables()
    report = write_report(run, sections, title=" vs ".join(runs))
    tables = {table.caption: table.rows for table in model_tables(report.run)}
    closing = ""
    if len(runs) > 1 and run.verdicts and not between_models([verdict.ranking for verdict in run.verdicts]):
        closing = "No paired test across the runs: no two of them share a task, a budget and test utterances."
    return Finished(run, [Section("Across the runs", tables=tables)] if tables else [], report, closing)


def regroup(options: BenchOptions, gate: GateSpec | None) -> Finished | None:
    """Break the run in `out` down anew, by other groups or key terms."""
    out, terms = options.out, key_terms_of(options)
    asked = "group_by" if options.group_by else "key_terms"
    require(
        (out / "store").is_dir(),
        f"{asked} alone breaks a stored run down, but {out} holds none. Give its out=, or data.root and models.",
    )
    run = load_run(out, options.group_by, terms)
    cells = [result.cell for result in run.results]
    require_transcripts(cells, terms)
    if gate:
        check_gate(gate, cells, out)
    return None if options.dry_run else export(run, lambda _: read_sections(out), options, gate)
