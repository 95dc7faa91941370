"""Timing our path beside a peer's."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.splits import shuffled
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

Work = Callable[[], object]


@dataclass(frozen=True)
class Contest:
    """Attributes:
    peers: the peer at each batch size worth trying. The fastest is the one compared.
    """

    ours: Work
    peers: dict[int, Work]

    def run(self, repeats: int) -> dict[str, float]:
        """Median seconds of interleaved runs, after each side has warmed up."""
        self.ours()
        trials = {size: _seconds(peer) for size, peer in self.peers.items()}
        first = next(iter(trials))
        if len(trials) > 1:  # the first trial paid for the warm-up
            trials[first] = _seconds(self.peers[first])
        size = min(trials, key=trials.__getitem__)
        pairs = [(_seconds(self.ours), _seconds(self.peers[size])) for _ in range(repeats)]
        ours, peer = map(statistics.median, zip(*pairs, strict=True))
        return {"ours": ours, "peer": peer, "ratio": peer / ours, "peer_batch_size": size}


def _seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def clips(corpus: Sequence[Utterance], count: int, seconds: float) -> Batch:
    return Batch.of([waveform for _, waveform in long_enough(corpus, count, seconds)])


def long_enough(corpus: Sequence[Utterance], count: int, seconds: float) -> list[tuple[Utterance, Tensor]]:
    """`count` utterances, each with its first `seconds`."""
    samples, found = round(seconds * SAMPLE_RATE), []
    for utterance in shuffled(corpus, 0, "speed"):
        if len(waveform := read_audio(utterance.path)) >= samples:
            found.append((utterance, waveform[:samples]))
        if len(found) == count:
            return found
    raise UserError(f"The benchmark needs {count} utterances of at least {seconds:g} s, but found {len(found)}.")
