"""Clips to listen to, each of which shows the failure that it is chosen for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeVar

from torch import Tensor

from asr_sr_bench.audio.io import AudioError, read_part
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.labels import SPOOF
from asr_sr_bench.decision import REJECT
from asr_sr_bench.measures import Measure
from asr_sr_bench.measures.labels import kind_of
from asr_sr_bench.metrics.text import says
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.findings.finding import OF_CLEAN_AUDIO, Finding
from asr_sr_bench.results.grouping import attacked, exposed, group
from asr_sr_bench.results.key_terms import language_of
from asr_sr_bench.results.lapses import opening_of
from asr_sr_bench.results.mishearings import Mishearing, Span, mishearing
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

MOST_EXAMPLES, MOST_FAILURES = 6, 100
LONGEST_SECONDS = 20
_CHOICES, _FILES_TRIED = 3, 20

Case = tuple[CellResult, Record]
"""One item's result, with the cell that it is from."""
T = TypeVar("T")


@dataclass(frozen=True)
class Clip:
    """Audio at 16 kHz, with the system's answer to it. An answer without words is an empty list."""

    title: str
    waveform: Tensor
    answer: list[Span] | None


@dataclass(frozen=True)
class Example:
    """One item in one cell, as it sounds and as it was answered.

    Attributes:
        title: what it is an example of.
        truth: the right answer, if that is known.
        clips: none if it stands for a weakness of which no clip can be played. `facts` then says why.
        facts: short phrases, such as its SNR.
        remarks: further texts, by what they are.
        confirmed: of a generated test, whether a second recogniser still heard the sentence.
        finding: the id of the finding that it shows.
    """

    title: str
    cell: str
    item: str = ""
    transcribes: bool = False
    truth: list[Span] | None = None
    clips: Sequence[Clip] = ()
    facts: Sequence[str] = ()
    remarks: dict[str, str] = field(default_factory=dict)
    confirmed: bool | None = None
    finding: str = ""


def examples(run: Run) -> Iterator[Example]:
    """An audit has one for each weakness, and a generated run every failure. Any other run has a few, the worst first.

    Example:
        worst = next(examples(load_run("runs/audit")))
    """
    if failures := generated_failures(run.results):
        return islice(_playable(run.out, failures), MOST_FAILURES)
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


def when_clean(record: Record) -> Record:
    """The clean audio and its answer, as if they were all of the record."""
    answer = record["clean_prediction"]
    return {"id": record["id"], "label": record["label"], "prediction": answer, "audio": record["source"]}


def _shows_failure(result: CellResult, record: Record, measure: Measure) -> bool:
    """A record counts errors over all draws, but its answer and its audio are the first draw's, which may be right."""
    record = opening_of(record, language_of(result.cell))
    before, after = measure.errors(record, "clean"), measure.errors(record, "adversarial")
    if after is None or after <= (before or 0) or record.get("l0") == 0:
        return False
    answer, target, transcribes = record["prediction"], record.get("target"), result.cell.declared.transcribes
    if after == 1 and not measure.per:  # every draw failed
        return answer != record.get("clean_prediction") or before is not None
    if target is not None:
        return says(target, answer, language_of(result.cell)) if transcribes else answer == target
    if transcribes:
        return _misheard(result, record).has_errors
    return answer not in (record["label"], record["clean_prediction"])


def example_of(out: Path, result: CellResult, record: Record) -> Example | None:
    """None if its audio was not saved, or cannot be read."""
    if not record.get("audio"):
        return None
    record = opening_of(record, language_of(result.cell))
    truth, answer = _truth_and_answer(result, record)
    parts = [(_title(result, record), record["audio"], answer)]
    if record.get("source") and _has_clean_twin(result, record):
        parts.insert(0, ("Clean", record["source"], _spans(result, record["clean_prediction"])))
    try:
        clips = [Clip(title, read_part(out / path, 0, LONGEST_SECONDS + 1), heard) for title, path, heard in parts]
    except AudioError:
        return None
    remarks = {"Target": record.get("target"), "Second opinion": record.get("second_opinion")}
    return Example(
        title=f"{result.cell.label('attack')} on {result.cell.label('model')}",
        cell=result.cell.name,
        item=record["id"],
        transcribes=result.cell.declared.transcribes,
        truth=truth,
        clips=[replace(clip, waveform=clip.waveform[: LONGEST_SECONDS * SAMPLE_RATE]) for clip in clips],
        facts=list(_facts(result, record, max(len(clip.waveform) for clip in clips))),
        remarks={name: _label_words(result, text) for name, text in remarks.items() if text is not None},
        confirmed=None if record.get("confirmed") is None else bool(record["confirmed"]),
    )


def without_audio(result: CellResult, record: Record) -> Example:
    """What stands in for an example that cannot be played."""
    return Example("", result.cell.name, facts=[f"There is no adversarial audio of {record['id']}."])


def _has_clean_twin(result: CellResult, record: Record) -> bool:
    """ASDF's speech is itself the test, and a channel that removes the speech leaves nothing of the clean clip."""
    is_wordless = record.get("label") == "" and result.cell.channel != NO_CHANNEL
    return "clean_prediction" in record and not result.cell.traits.transformation and not is_wordless


def _title(result: CellResult, record: Record) -> str:
    if result.cell.traits.generated or result.cell.traits.transformation:
        return "Test audio"
    if "clean_prediction" not in record:
        return "The spoof" if kind_of(record.get("label")) else "Clean"
    if exposed(result):
        return "After the channel"
    return "Adversarial" if result.cell.channel == NO_CHANNEL else "Adversarial, before it crosses the channel"


def _facts(result: CellResult, record: Record, samples: int) -> Iterator[str]:
    if attacked(result):
        for column, words in (("snr_db", "SNR {:.1f} dB"), ("pesq", "PESQ {:.2f}")):
            if record.get(column) is not None:
                yield words.format(record.get(column))
    if result.cell.traits.generated and not record["success"]:
        yield "not counted as a success"
    if samples > LONGEST_SECONDS * SAMPLE_RATE:
        yield f"the first {LONGEST_SECONDS} s"


def _spans(result: CellResult, text: str | None, is_marked: bool = False) -> list[Span] | None:
    if text is None:
        return None
    return [Span(_label_words(result, text), is_marked)] if text.strip() else []


def _truth_and_answer(result: CellResult, record: Record) -> tuple[list[Span] | None, list[Span] | None]:
    """The right answer, and that to the audio under test. Only new errors are marked."""
    label, answer = record.get("label"), record.get("prediction")
    if label is not None and answer is not None and result.cell.declared.transcribes:
        return _misheard(result, record)
    is_new_error = (
        label is not None and record.get("correct") != 1 and answer not in (label, record.get("clean_prediction"))
    )
    return _spans(result, label), _spans(result, answer, is_new_error)


def _misheard(result: CellResult, record: Record) -> Mishearing:
    earlier = record["clean_prediction"] if _has_clean_twin(result, record) else None
    return mishearing(record["label"], record["prediction"], earlier, language_of(result.cell))


def _label_words(result: CellResult, answer: str) -> str:
    """A verifier's answer in words. Any other stays as it is."""
    if not result.cell.declared.ranks_by.balanced:
        return answer
    if kind := kind_of(answer):
        return f"rejected, as a spoof ({kind})"
    return "rejected" if answer in (REJECT, SPOOF) else f"accepted as {answer}"
