"""Where to cut long audio, so that no word is cut in two."""

from collections.abc import Iterator
from itertools import pairwise

from scipy.signal import find_peaks
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import Tape

_HOP = SAMPLE_RATE // 100
_PAUSE = 3 * SAMPLE_RATE // 10  # longer than the silence inside a word, such as before a "t"
_REACH = 30 * SAMPLE_RATE
_FRAME = SAMPLE_RATE // 50
_CLEAR_PAUSE, _CLEAR_DB = 24 * _FRAME, 15
_SHORTEST_PHRASE, _LONGEST_PHRASE = 2 * SAMPLE_RATE, 15 * SAMPLE_RATE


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


def phrases(waveform: Tensor) -> list[slice]:
    """Consecutive parts of (samples,) between its clear pauses, where the speaker may change. Cuts fall on 20 ms.

    A pause is clear if half a second lies 15 dB under the speech on both sides, so neither the level nor faint noise
    matters. A phrase lasts 2 s at least. Speech that goes on for over 15 s is cut by `pieces`.

    >>> import torch
    >>> loud, pause, soft = torch.ones(48_000), torch.zeros(7680), torch.full((48_000,), 0.01)
    >>> phrases(torch.cat([loud, pause, soft]))
    [slice(0, 51840, None), slice(51840, 103680, None)]
    """
    power = functional.avg_pool1d(waveform.detach().square()[None], _CLEAR_PAUSE, _FRAME)[0]
    quietness = -10 * (power + 1e-10).log10().numpy(force=True)
    dips, _ = find_peaks(quietness, prominence=_CLEAR_DB, distance=_SHORTEST_PHRASE // _FRAME)
    middles = (dips * _FRAME + _CLEAR_PAUSE // 2).tolist()
    pauses = [middle for middle in middles if _SHORTEST_PHRASE <= middle <= len(waveform) - _SHORTEST_PHRASE]
    starts = []
    for start, stop in pairwise([0, *pauses, len(waveform)]):
        starts += [start + piece.start // _FRAME * _FRAME for piece in pieces(waveform[start:stop], _LONGEST_PHRASE)]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(waveform)])]


def _quietest(waveform: Tensor) -> int:
    """The middle of the stretch with the least energy, in samples."""
    energies = functional.avg_pool1d(waveform.detach().square()[None], _PAUSE, _HOP)
    return int(energies.argmin()) * _HOP + _PAUSE // 2
