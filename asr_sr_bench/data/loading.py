"""From utterances to a batch of audio."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from asr_sr_bench.audio.io import read_audio, read_recording
from asr_sr_bench.audio.pcm import SAMPLE_RATE, to_int16
from asr_sr_bench.audio.tape import LONGEST_CLIP, WINDOW, Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require

_OPENING = 30 * SAMPLE_RATE


def audio_digest(waveform: Tensor | Tape) -> str:
    """16 hex digits that identify the 16-bit samples of (samples,), whatever file they came from."""
    state = hashlib.blake2b(digest_size=8)
    for window in waveform.split(WINDOW):
        state.update(to_int16(window).cpu().numpy().astype("<i2").tobytes())
    return state.hexdigest()


def load_batch(utterances: Sequence[Utterance]) -> Batch:
    """The utterances' audio, padded, in their order. A file that has changed since it was checked is refused."""
    waveforms = [read_audio(utterance.path, utterance.excerpt) for utterance in utterances]
    for utterance, waveform in zip(utterances, waveforms, strict=True):
        _refuse_changed(utterance, waveform)
    return Batch.of(waveforms, [utterance.id for utterance in utterances])


def load_tape(utterance: Utterance) -> Tape:
    """One recording of any length, refused if it has changed. For example, `len(load_tape(call))`."""
    tape = read_recording(utterance.path, excerpt=utterance.excerpt).tape
    _refuse_changed(utterance, tape)
    return tape


def as_clip(utterance: Utterance) -> Utterance:
    """A checked utterance or, if no batch can hold it, its first 30 s: enough to try a model or to set a threshold."""
    if utterance.samples <= LONGEST_CLIP:
        return utterance
    return replace(utterance.cut(_OPENING / SAMPLE_RATE), samples=_OPENING, digest="")


def _refuse_changed(utterance: Utterance, waveform: Tensor | Tape) -> None:
    require(
        not utterance.digest or utterance.digest == audio_digest(waveform),
        f"{utterance.path} changed while the run was using it. Run the command again.",
    )
