"""When each part of Whisper's transcript was heard, by its own time tokens."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.decision import Passage
from asr_sr_bench.features.whisper_mel import HOP
from asr_sr_bench.models.whisper.times import Times
from asr_sr_bench.models.whisper.windows import Window

_FRAME_SECONDS = HOP / SAMPLE_RATE


def passages(
    windows: Sequence[Window], whole: int, times: Times, spell: Callable[[list[int]], str]
) -> Iterator[Passage]:
    """The segments of one clip. There are none if it has several windows and nothing shows where they end.

    Args:
        whole: the steps of 20 ms in a window.
    """
    if len(windows) > 1 and any(window.steps is None for window in windows):
        return
    steps = [window.steps or whole for window in windows]
    for window, before, size in zip(windows, accumulate(steps, initial=0), steps, strict=False):
        for start, tokens in window.rounds:
            for opening, closing, words in times.segments(tokens):
                first, last = (min(start // 2 + step, size) for step in (opening, closing or size))
                yield Passage(2 * _FRAME_SECONDS * (before + first), 2 * _FRAME_SECONDS * (before + last), spell(words))
