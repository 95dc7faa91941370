"""PocketSphinx with its bundled US English model: a weak recogniser that needs no download."""

from functools import cache
from importlib.metadata import version
from threading import Lock
from typing import Any

from asr_sr_bench.audio.pcm import SAMPLE_RATE, to_int16
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.languages import ENGLISH, described, language_code
from asr_sr_bench.errors import require
from asr_sr_bench.models.base import Recogniser, RecogniserError

_IN_USE = Lock()


@cache
def _decoder() -> Any:
    """One a process. It lives outside the model, because it can be neither copied nor pickled."""
    from pocketsphinx import Decoder

    return Decoder(samprate=SAMPLE_RATE, loglevel="FATAL")


class Sphinx(Recogniser):
    """PocketSphinx, which gives text only. Each clip is heard as if it were the first.

    Args:
        language: the spoken language, which must be English.
    """

    window_samples = 30 * SAMPLE_RATE

    def __init__(self, language: str | None = None) -> None:
        super().__init__()
        require_extra("pocketsphinx")
        spoken = language_code(language or ENGLISH)
        require(spoken == ENGLISH, f"PocketSphinx knows English only, not {described(spoken)}. Use another recogniser.")
        self.settled_params = {"language": ENGLISH}

    def fingerprint(self) -> str:
        return digest("pocketsphinx", version("pocketsphinx"))

    def decode(self, encoded: Batch) -> list[str]:
        texts = []
        for name, row in zip(encoded.ids, encoded.rows(), strict=True):
            if not row.isfinite().all():  # rounding to 16 bits would hide it
                raise RecogniserError(f"the audio of {name} is not finite")
            with _IN_USE:
                try:
                    texts.append(_hear(to_int16(row.detach()).cpu().numpy().tobytes()))
                except RuntimeError as error:
                    _decoder.cache_clear()
                    raise RecogniserError(f"pocketsphinx failed on {name}: {error}") from error
        return texts


def _hear(samples: bytes) -> str:
    decoder = _decoder()
    decoder.reinit_feat()  # forgets the noise floor and cepstral mean of earlier clips
    decoder.start_utt()
    decoder.process_raw(samples, full_utt=True)
    decoder.end_utt()
    hypothesis = decoder.hyp()
    return "" if hypothesis is None else hypothesis.hypstr
