"""The part of an audio file that an utterance is."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

_FRAGMENT = re.compile(r"(?P<path>.*)#t=(?P<start>[\d.e-]+),(?P<end>[\d.e-]*)(?:&channel=(?P<channel>\d+))?", re.DOTALL)


@dataclass(frozen=True)
class Excerpt:
    """A stretch and a channel of an audio file. For example, `Excerpt(1.5, 4.0, channel=1)`.

    Attributes:
        start, end: in seconds, or in the file's own samples if `in_samples`. Without an end, to the end of the file.
        channel: from 0. Without one, the channels are averaged.
        slack: seconds. An end this near the file's own is that end, rounded.
        only_channel: whether `channel` may also mean the one channel of a mono file.
        may_end_early: whether the file may end at any time before `end`.
    """

    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    in_samples: bool = False
    slack: float = 0.05
    only_channel: bool = False
    may_end_early: bool = False

    @classmethod
    def exact(cls, start: float, end: float | None, channel: int | None = None) -> Self:
        """Of what was read once, so that it is read alike again, however near to the file's end it stops."""
        return cls(start, end, channel) if end is None else cls(start, end, channel, slack=0.0)

    def part(self, start: float, seconds: float) -> Self:
        """At most so many seconds of an excerpt in seconds, from `start` seconds into it.

        >>> Excerpt(60.0, 100.0).part(30, 20).end
        100.0
        """
        end = min(self.start + start + seconds, self.end or math.inf)
        return replace(self, start=self.start + start, end=end, slack=0.0, may_end_early=True)

    def frames(self, rate: int) -> tuple[int, int | None]:
        scale = 1 if self.in_samples else rate
        return round(self.start * scale), None if self.end is None else round(self.end * scale)


WHOLE = Excerpt()


def source_text(path: Path, excerpt: Excerpt) -> str:
    """A path, with an excerpt in seconds as a media fragment.

    >>> source_text(Path("call.wav"), Excerpt(1.5, 4.0, channel=1))
    'call.wav#t=1.5,4.0&channel=1'
    """
    if excerpt == WHOLE:
        return str(path)
    channel = "" if excerpt.channel is None else f"&channel={excerpt.channel}"
    return f"{path}#t={excerpt.start},{excerpt.end or ''}{channel}"


def parse_source(text: str | Path) -> tuple[Path, Excerpt]:
    """The inverse of `source_text`."""
    found = _FRAGMENT.fullmatch(str(text))
    if found is None:
        return Path(text), WHOLE
    end = float(found["end"]) if found["end"] else None
    channel = int(found["channel"]) if found["channel"] else None
    return Path(found["path"]), Excerpt.exact(float(found["start"]), end, channel)
