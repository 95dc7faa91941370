"""espeak-ng: a robotic voice that needs no download."""

from importlib.metadata import version

from torch import Tensor

from asr_sr_bench.audio import espeak
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.voices.base import Voice


class Espeak(Voice):
    """The formant synthesiser, which has no embedding to edit.

    Args:
        name: an espeak-ng voice, with a variant if wanted ("en-us+f3").
        pitch: 0 to 100.
        rate: words a minute, 80 to 450.
    """

    def __init__(self, name: str = "en-us", pitch: int = 50, rate: int = 175) -> None:
        self._settings = name, pitch, rate
        self.speak("1")  # refuses bad settings before any work

    def speak(self, text: str) -> Tensor:
        return espeak.speak(text, *self._settings)

    def fingerprint(self) -> str:
        return digest("espeak", version("espeakng-loader"))
