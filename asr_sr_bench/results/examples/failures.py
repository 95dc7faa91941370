"""The clips that show a run's findings, or its generated failures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeVar

from asr_sr_bench.common.records import Record
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.text import says
from asr_sr_bench.results.examples.clips import MOST_EXAMPLES, Case, Example, example_of, misheard, when_clean
from asr_sr_bench.results.findings.finding import OF_CLEAN_AUDIO, Finding
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.lapses import opening_of
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

_MOST_FAILURES = 100
_CHOICES, _FILES_TRIED = 3, 20
T = TypeVar("T")


def examples(run: Run) -> Iterator[Example]:
    """An audit has one for each weakness, and a generated run every failure. Any other run has a few, the worst first.

    Example:
        worst = next(examples(load_run("runs/audit")))
    """
    if failures := generated_failures(run.results):
        return islice(_playable(run.out, failures), _MOST_FAILURES)
    cells = {result.cell.name: result for result in run.results}
    if (run.out / "store" / "audit.json").exists():
        weaknesses = [finding for finding in run.findings if finding.is_weakness]
        return (_of_finding(run.out, cells[f.cell], f) or _without_clip(cells[f.cell], f) for f in weaknesses)
    return islice(_varied(run, cells), MOST_EXAMPLES)


def generated_failures(results: Sequence[CellResult]) -> list[Case]:
    """The confirmed ones first, and among them those that lose a word and sound natural."""
    found = [(r, record) for r in results if r.cell.traits.generated for record in r.judged if record.get("changed")]
    return sorted(found, key=lambda case: (not case[1].get("confirmed"), not case[1]["success"]))


def _varied(run: Run, cells: dict[str, CellResult]) -> Iterator[Example]:
    """Models, attacks and channels take turns. ASDF has no findings, so its failed cases stand for themselves."""

    def kind(finding: Finding) -> tuple[str, ...]:
        cell = cells[finding.cell].cell
        return cell.model, cell.task, cell.attack, cell.channel

    for finding in in_turn(group((each for each in run.findings if each.items), kind).values()):
        if example := _of_finding(run.out, cells[finding.cell], finding):
            yield example
    spoken = [result for result in run.results if result.cell.traits.transformation]
    failed = [[(result, record) for record in result.judged if record["success"]] for result in spoken]
    yield from _playable(run.out, in_turn(failed))


def in_turn(queues: Iterable[Sequence[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return (each for turn in zip_longest(*queues) for each in turn if each is not None)


def _playable(out: Path, cases: Iterable[Case]) -> Iterator[Example]:
    return filter(None, (example_of(out, result, record) for result, record in cases))


def _of_finding(out: Path, result: CellResult, finding: Finding) -> Example | None:
    """The shortest of the few worst items that show the failure, since that is the quickest to hear out."""
    assert finding.measure
    records = result.by_item
    if finding.kind in OF_CLEAN_AUDIO:
        showing: Iterable[Record] = (when_clean(records[item]) for item in finding.items)
    else:
        worst_first = (records[item] for item in dict.fromkeys([*finding.items, *records]))
        showing = (record for record in worst_first if _shows_failure(result, record, finding.measure))
    tried = ((result, record) for record in islice(showing, _FILES_TRIED))
    choices = list(islice(_playable(out, tried), _CHOICES))
    if not choices:
        return None
    shortest = min(choices, key=lambda example: len(example.clips[-1].waveform))
    return replace(shortest, title=finding.sentence, finding=finding.id)


def _without_clip(result: CellResult, finding: Finding) -> Example:
    reason = "None of the clips that were saved fails in this way. A higher limit saves more of them."
    if not any(record.get("audio") for record in result.records):
        reason = "There is no clip to play, since the run saved no audio."
    return Example(finding.sentence, result.cell.name, facts=[reason], finding=finding.id)


def _shows_failure(result: CellResult, record: Record, measure: Measure) -> bool:
    """A record counts errors over all draws, but its answer and its audio are the first draw's, which may be right."""
    record = opening_of(record, result.cell.language)
    before, after = measure.errors(record, "clean"), measure.errors(record, "adversarial")
    if after is None or after <= (before or 0) or record.get("l0") == 0:
        return False
    answer, target, transcribes = record["prediction"], record.get("target"), result.cell.declared.transcribes
    if after == 1 and not measure.per:  # every draw failed
        return answer != record.get("clean_prediction") or before is not None
    if target is not None:
        return says(target, answer, result.cell.language) if transcribes else answer == target
    if transcribes:
        return misheard(result, record).has_errors
    return answer not in (record["label"], record["clean_prediction"])
