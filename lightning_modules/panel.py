"""A voice and several recognisers as one LightningModule, for differential testing."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pytorch_lightning import LightningModule
from torch import Tensor, nn

from asr_sr_bench.asdf.cases import Answer, Text
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.errors import UserError
from asr_sr_bench.hashing import derive_seed
from asr_sr_bench.masking import masked
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.models.base import Recogniser, RecogniserError
from asr_sr_bench.modes import judging
from asr_sr_bench.voices.base import Voice


@dataclass
class Sitting:
    """What is known of one text. A callback fills in what earlier runs found, and `test_step` the rest.

    Attributes:
        waveform: (samples,). If it is None, the step speaks the text, and drops any answers to other audio.
        digest: of the audio that `answers` are about.
        error: why the voice gave no audio.
    """

    text: Text
    waveform: Tensor | None = None
    digest: str | None = None
    speech_seconds: float = 0.0
    answers: dict[str, Answer] = field(default_factory=dict)
    error: str | None = None


class PanelModule(LightningModule):
    """Each test step completes `sitting`, if there is one. No fault of the voice or of a recogniser escapes it.

    Args:
        retries: how many more times to ask a recogniser that gave no words.
    """

    def __init__(self, voice: Voice, recognisers: Mapping[str, Recogniser], retries: int = 0) -> None:
        super().__init__()
        self.voice, self.recognisers, self.retries = voice, dict(recognisers), retries
        self.models = nn.ModuleList(recognisers.values())  # so that they follow the module to its device
        self.sitting: Sitting | None = None
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def test_step(self, batch: object, batch_idx: int) -> None:
        if (sitting := self.sitting) is None:
            return
        if sitting.waveform is None:
            self._speak(sitting)
        if sitting.waveform is not None:
            audio = Batch.of([sitting.waveform.to(self.device)], [f"text {sitting.text.id}"])
            audio = replace(audio, seeds=(derive_seed(sitting.digest),))
            for name, recogniser in self.recognisers.items():
                if name not in sitting.answers:
                    sitting.answers[name] = self._ask(name, recogniser, audio)

    def _speak(self, sitting: Sitting) -> None:
        started = time.perf_counter()
        try:
            waveform = self.voice.speak(sitting.text.text).detach().float().cpu()
            if not waveform.isfinite().all() or not (waveform := quantize(waveform)).any():
                raise UserError("its audio is silent or not finite")
        except Exception as error:
            sitting.error = masked(f"The voice failed: {_describe(error)}")
            sitting.speech_seconds = time.perf_counter() - started
            return
        sitting.waveform = waveform
        if (digest := audio_digest(waveform)) != sitting.digest:
            sitting.digest, sitting.speech_seconds, sitting.answers = digest, time.perf_counter() - started, {}

    def _ask(self, name: str, recogniser: Recogniser, audio: Batch) -> Answer:
        started = time.perf_counter()
        for _ in range(1 + self.retries):
            try:
                # A copy, so that a recogniser that works in place cannot change what the next one hears.
                with judging(recogniser, self.device):
                    (transcript,) = recogniser.transcribe(audio.with_values(audio.values.clone()))
                answer = Answer(transcript)
            except Exception as error:
                answer = Answer(error=masked(f"{name}: {_describe(error)}"))
            if normalise(answer.transcript):
                break
        return replace(answer, seconds=time.perf_counter() - started)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, UserError | RecogniserError) else f"{type(error).__name__}: {error}"
