"""One transcript from those of the pieces of long audio."""

from collections.abc import Callable, Sequence
from itertools import islice

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.pieces import pieces
from asr_sr_bench.batch import Batch
from asr_sr_bench.decision import Decision, Passage


def in_pieces(decide: Callable[[Batch], list[Decision]], audio: Batch, longest: int | None) -> list[Decision]:
    """As `decide(audio)`, for a recogniser that takes at most `longest` samples. Longer rows are cut at pauses."""
    if longest is None or audio.values.shape[1] <= longest:
        return decide(audio)
    rows = audio.rows()
    spans = [list(pieces(row, longest)) for row in rows]
    parts = [row[span] for row, own in zip(rows, spans, strict=True) for span in own]
    names = [name for name, own in zip(audio.ids, spans, strict=True) for _ in own]
    decisions = iter(decide(Batch.of(parts, names)))
    return [joined(list(islice(decisions, len(own))), own) for own in spans]


def joined(decisions: Sequence[Decision], spans: Sequence[slice]) -> Decision:
    """The decision on a whole, from those on these spans of its samples. A piece without times is one passage.

    >>> whole = joined([Decision("Hello."), Decision("Bye.")], [slice(0, 16_000), slice(16_000, 48_000)])
    >>> whole.answer, whole.passages[1]
    ('Hello. Bye.', Passage(start=1.0, end=3.0, text='Bye.'))
    """
    if len(decisions) == 1:
        return decisions[0]
    passages = []
    for decision, span in zip(decisions, spans, strict=True):
        first, last = span.start / SAMPLE_RATE, span.stop / SAMPLE_RATE
        for start, end, text in decision.passages or [Passage(0.0, last - first, decision.answer)]:
            passages.append(Passage(min(first + start, last), min(first + end, last), text))
    seconds = [decision.seconds for decision in decisions if decision.seconds is not None]
    return Decision(
        " ".join(decision.answer for decision in decisions if decision.answer),
        cut_off=any(decision.cut_off for decision in decisions),
        seconds=sum(seconds) if len(seconds) == len(decisions) else None,
        passages=tuple(passages),
    )


def seconds_allowed(timeout: float, samples: int) -> float:
    """A `timeout` holds for a clip, or for each minute of longer audio.

    >>> seconds_allowed(60, 5 * SAMPLE_RATE), seconds_allowed(60, 600 * SAMPLE_RATE)
    (60.0, 600.0)
    """
    return timeout * max(1.0, samples / SAMPLE_RATE / 60)
