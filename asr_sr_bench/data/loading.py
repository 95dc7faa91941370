"""From utterances to a batch of audio."""

import hashlib
from collections.abc import Sequence

from torch import Tensor

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.audio.pcm import to_int16
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require


def audio_digest(waveform: Tensor) -> str:
    """16 hex digits that identify the 16-bit samples of (samples,), whatever file they came from."""
    return hashlib.blake2b(to_int16(waveform).cpu().numpy().astype("<i2").tobytes(), digest_size=8).hexdigest()


def load_batch(utterances: Sequence[Utterance]) -> Batch:
    """Decode and pad, in the order given. A file that has changed since it was checked is refused."""
    waveforms = [read_audio(utterance.path, utterance.excerpt) for utterance in utterances]
    for utterance, waveform in zip(utterances, waveforms, strict=True):
        require(
            not utterance.digest or utterance.digest == audio_digest(waveform),
            f"{utterance.path} changed while the run was using it. Run the command again.",
        )
    return Batch.of(waveforms, [utterance.id for utterance in utterances])
