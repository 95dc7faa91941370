"""Which chapters a run has, in the order of reading."""

from asr_sr_bench.results.chapters import attacks, certificates, conditions, curves, distortion, grid, groups
from asr_sr_bench.results.chapters.hallucination import invented_words
from asr_sr_bench.results.chapters.lapses import long_recordings
from asr_sr_bench.results.chapters.notes import terms
from asr_sr_bench.results.chapters.parts import Chapter
from asr_sr_bench.results.chapters.speakers import affected
from asr_sr_bench.results.chapters.speed import speed
from asr_sr_bench.results.chapters.spoofing import shortcuts, spoofs
from asr_sr_bench.results.chapters.transcripts import key_terms, what_goes_wrong
from asr_sr_bench.results.chapters.trials import whole_lists
from asr_sr_bench.results.chapters.verdicts import paired_tests
from asr_sr_bench.results.run import Run


def main_chapters(run: Run) -> list[Chapter]:
    """The chapters that answer what this kind of run asks. Every view has them."""
    return _filled(
        conditions.which_to_use(run),
        speed(run),
        key_terms(run.results),
        long_recordings(run.results),
        grid.targeted_success(run.results),
        conditions.everyday(run),
        whole_lists(run.results),
        spoofs(run.results),
        shortcuts(run.results),
        attacks.transfer(run.results),
        attacks.over_the_air(run.results),
        attacks.one_waveform(run.results),
        attacks.masking(run.results),
        certificates.proofs(run.results),
        invented_words(run.results),
        groups.by_group(run),
    )


def further_chapters(run: Run) -> list[Chapter]:
    """The chapters that go into detail, and that test and picture a grid of attacks and defenses."""
    return _filled(
        what_goes_wrong(run.results),
        paired_tests(run),
        grid.attack_against_defense(run.results),
        curves.curves(run.results, run.rankings),
        distortion.distances(run.results),
        distortion.audibility(run.results),
    )


def appendix(run: Run) -> list[Chapter]:
    """The chapters for looking things up."""
    return _filled(affected(run.rankings), grid.all_results(run.results), terms(run.results))


def _filled(*chapters: Chapter) -> list[Chapter]:
    """Without those on which the run has nothing to say."""
    return [chapter for chapter in chapters if chapter.charts or any(table.rows for table in chapter.tables)]
