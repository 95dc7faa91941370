"""Google Translate's voice, through the optional gTTS package. It sends every sentence over the network."""

from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.errors import require
from asr_sr_bench.voices.base import Voice


class GoogleVoice(Voice):
    """Google Translate's voice. The service may change, so only a saved clip is sure to be the same again.

    Args:
        language: a language tag.
        domain: the top-level domain of the service, which sets the accent: com, co.uk, com.au.
        timeout: seconds to wait for each request.
    """

    def __init__(self, language: str = "en", domain: str = "com", timeout: float = 30.0) -> None:
        require_extra("gtts")
        import gtts

        require(timeout > 0, f"timeout must be a positive number of seconds, got {timeout}")
        self._library, self._settings = gtts, {"lang": language, "tld": domain, "timeout": timeout}
        gtts.gTTS("1", **self._settings)  # refuses an unknown language, with no request

    def speak(self, text: str) -> Tensor:
        """Raises `ConnectionError` when the service fails, which is no fault of the text."""
        require(any(map(str.isalnum, text)), f"gTTS found nothing to say in {text!r}. Give a sentence with words.")
        with TemporaryDirectory(prefix="asr-sr-bench-") as folder:
            path = Path(folder, "speech.mp3")
            try:
                self._library.gTTS(text, **self._settings).save(str(path))
            except self._library.gTTSError as error:
                raise ConnectionError(f"gTTS failed: {error}") from error
            return read_audio(path)
