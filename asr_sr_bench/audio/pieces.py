"""Where to cut long audio, so that no word is cut in two."""

from collections.abc import Iterator

from torch import Tensor
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import Tape

_HOP = SAMPLE_RATE // 100
_PAUSE = 3 * SAMPLE_RATE // 10  # longer than the silence inside a word, such as before a "t"
_REACH = 30 * SAMPLE_RATE


def pieces(audio: Tensor | Tape, longest: int | None) -> Iterator[slice]:
    """Consecutive parts of (samples,), each of at most `longest` samples. Without a limit, there is one.

    A piece ends at the quietest moment of its last third, or of its last 30 s if that is less. No piece is much
    shorter than a third of the limit, since recognisers invent words for a scrap of audio.

    >>> import torch
    >>> speech, pause = torch.ones(40_000), torch.zeros(4800)
    >>> list(pieces(torch.cat([speech, pause, speech]), longest=48_000))
    [slice(0, 42400, None), slice(42400, 84800, None)]
    """
    start = 0
    while longest is not None and len(audio) - start > longest:
        reach = min(longest // 3, _REACH)
        latest = min(start + longest, len(audio) - longest // 3)
        cut = latest - reach + _quietest(audio[latest - reach : latest])
        yield slice(start, cut)
        start = cut
    yield slice(start, len(audio))


def _quietest(waveform: Tensor) -> int:
    """The middle of the stretch with the least energy, in samples."""
    energies = functional.avg_pool1d(waveform.detach().square()[None], _PAUSE, _HOP)
    return int(energies.argmin()) * _HOP + _PAUSE // 2
