"""What bench.py prints when its work is done."""

from collections import Counter

from asr_sr_bench.report.markup import without_escapes
from asr_sr_bench.report.terminal import print_run, print_sections
from asr_sr_bench.results.grouping import distinct
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.wording import counted
from asr_sr_bench.session.session import say
from asr_sr_bench.studies.runner import Finished

_ERRORS_SHOWN = 5


def print_finished(finished: Finished, compared: bool) -> bool:
    """Returns whether any result is an error. Runs that are only `compared` have printed their own cells."""
    run, report = finished.run, finished.report
    records = [] if compared else [record for result in distinct(run.results) for record in result.records]
    errors = Counter(record["error"] for record in records if "error" in record)
    lists = {} if compared else {result.cell.traits.heard_list: result.row for result in run.results}
    for row in lists.values():
        if row.get("list_errors"):
            errors[f"no score for a trial, first for {row.get('list_error', 'an unknown cause')}"] += row["list_errors"]
    if finished.card:
        from asr_sr_bench.report.card_files import PAGE, card_sections

        print_sections(card_sections(finished.card))
        say(f"\nThis card is {run.out / PAGE}, and card.md and card.json beside it.")
    else:
        if run.summary:
            print_sections([Section("In short", "\n".join(run.summary))])
        if not compared:
            print_run(run)
        print_sections([*finished.sections, *(report.summary if report else ())])
    for error, count in errors.most_common(_ERRORS_SHOWN):
        say(f"Failed, {counted(count, 'time')}: {error}")
    say(f"Results are in {run.out / 'results.csv'} and {run.out / 'utterances.csv'}.")
    if report:
        say(f"The report is {report.path}")
    if finished.closing:
        say(finished.closing)
    if run.gate:
        say(f"\n{without_escapes(run.gate.summary)}")
        say(f"This is in {run.out / 'gate.md'}, and as JUnit XML in gate.xml.")
    return bool(errors)
