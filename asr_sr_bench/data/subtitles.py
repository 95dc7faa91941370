"""The passages of SubRip (.srt) and WebVTT (.vtt) files."""

import html
import re
from pathlib import Path

import srt
import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError
from webvtt.models import Timestamp

from asr_sr_bench.data.text import read_text
from asr_sr_bench.decision import Passage
from asr_sr_bench.errors import UserError, require

_STYLING = re.compile(r"</?(?:[ibu]|font)\b[^<>]*>|\{\\[^{}]*\}", re.IGNORECASE)
_TIMING = re.compile(r"-->|\d:\d\d[.,]\d+\s*[-–—>]+\s*\d+:\d\d")
_VTT_BLOCKS = ("WEBVTT", "NOTE", "STYLE", "REGION")


def read_subtitles(path: Path) -> list[Passage]:
    """The cues in the order of their times, without styling. For example, `read_subtitles(Path("call.srt"))`."""
    text = "\n".join(line.strip() for line in read_text(path).strip().split("\n"))
    if not text:
        return []
    try:
        passages = _from_vtt(text) if path.suffix.lower() == ".vtt" else _from_srt(text)
    except (srt.SRTParseError, MalformedFileError, MalformedCaptionError, ValueError, OverflowError) as error:
        raise UserError(f"{path} is not a valid {path.suffix} file. {str(error)[:200]}") from None
    for passage in passages:
        require(not has_timings(passage.text), f"{path} has a broken cue in {passage.text[:100]!r}. Mend its times.")
    return sorted(passages, key=lambda passage: passage.start)


def has_timings(text: str) -> bool:
    """Whether a text holds a cue's times. For example, `has_timings("00:01.000 --> 00:02.000")`."""
    return bool(_TIMING.search(text))


def _from_srt(text: str) -> list[Passage]:
    cues = srt.parse(text)
    return [Passage(c.start.total_seconds(), c.end.total_seconds(), _STYLING.sub("", c.content)) for c in cues]


def _from_vtt(text: str) -> list[Passage]:
    """The library passes over a block that it cannot read, and the block's words would be lost."""
    cues = webvtt.from_string(text).captions
    blocks = [block for block in re.split(r"\n{2,}", text) if "-->" in block or not block.startswith(_VTT_BLOCKS)]
    if len(cues) < len(blocks):
        raise ValueError(f"{len(blocks) - len(cues)} of its blocks are no cues. Start each with its times.")
    return [Passage(_seconds(cue.start_time), _seconds(cue.end_time), html.unescape(cue.text)) for cue in cues]


def _seconds(time: Timestamp) -> float:
    return float(time.in_seconds() + time.milliseconds / 1000)
