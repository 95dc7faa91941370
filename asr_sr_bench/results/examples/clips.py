"""One item as a page plays it: its clips, with the right answer and the system's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch import Tensor

from asr_sr_bench.audio.io import AudioError, read_part
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.labels import SPOOF
from asr_sr_bench.decision import REJECT
from asr_sr_bench.measures.labels import kind_of
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.examples.mishearings import Mishearing, Span, mishearing
from asr_sr_bench.results.grouping import attacked, exposed
from asr_sr_bench.results.lapses import opening_of
from asr_sr_bench.results.summary import CellResult

MOST_EXAMPLES = 6
LONGEST_SECONDS = 20

Case = tuple[CellResult, Record]
"""One item's result, with the cell that it is from."""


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


def when_clean(record: Record) -> Record:
    """The clean audio and its answer, as if they were all of the record."""
    answer = record["clean_prediction"]
    return {"id": record["id"], "label": record["label"], "prediction": answer, "audio": record["source"]}


def example_of(out: Path, result: CellResult, record: Record) -> Example | None:
    """The example of one record. None if its audio was not saved, or cannot be read."""
    if not record.get("audio"):
        return None
    record = opening_of(record, result.cell.language)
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
        return misheard(result, record)
    is_new_error = (
        label is not None and record.get("correct") != 1 and answer not in (label, record.get("clean_prediction"))
    )
    return _spans(result, label), _spans(result, answer, is_new_error)


def misheard(result: CellResult, record: Record) -> Mishearing:
    """A record's reference and transcript, with the errors marked that its clean audio did not bring."""
    earlier = record["clean_prediction"] if _has_clean_twin(result, record) else None
    return mishearing(record["label"], record["prediction"], earlier, result.cell.language)


def _label_words(result: CellResult, answer: str) -> str:
    """A verifier's answer in words. Any other stays as it is."""
    if not result.cell.declared.ranks_by.balanced:
        return answer
    if kind := kind_of(answer):
        return f"rejected, as a spoof ({kind})"
    return "rejected" if answer in (REJECT, SPOOF) else f"accepted as {answer}"
