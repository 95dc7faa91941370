"""The parts of a report that only some grids have. Each module answers one question."""

from asr_sr_bench.report.findings import attacks, certificates, conditions, groups, hallucination, trials
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.results.run import Run


def findings(run: Run) -> list[Finding]:
    """In the order of reading."""
    results = run.results
    found = [
        trials.whole_lists(results),
        attacks.transfer(results),
        attacks.over_the_air(results),
        attacks.one_waveform(results),
        attacks.masking(results),
        certificates.proofs(results),
        hallucination.invented_words(results),
        groups.by_group(run),
        conditions.everyday(results),
    ]
    return [finding for finding in found if finding.tables]
