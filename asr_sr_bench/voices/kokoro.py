"""Kokoro-82M, a voice with the architecture of StyleTTS2 (Li et al., 2023, arXiv:2306.07691), as an ONNX graph."""

import json
from pathlib import Path

import numpy as np
from torch import Tensor

from asr_sr_bench.audio.espeak import phonemize
from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.hub import fetching
from asr_sr_bench.voices.base import Latent, LatentVoice
from asr_sr_bench.voices.graph import CutGraph, fetch, files_digest, to_waveform

_EMBEDDING = "/encoder/text_encoder/Transpose_2_output_0"
_EDGE = "$"
_RATE = 24_000
_STYLE_WIDTH = 256
_MAX_PHONEMES = 510
_OWN_SYMBOLS = str.maketrans("ʲrxɬ", "jɹkl")  # espeak's symbols that the English voices were not trained on


class Kokoro(LatentVoice):
    """A Kokoro voice. Its embedding is that of the decoder's text encoder: 512 wide, with a row for each token.

    Args:
        source: a repository on Hugging Face or a folder, with onnx/model.onnx, tokenizer.json and voices/.
        name: a voice in voices/, or the path of a .bin file: 256 float32 for each number of phonemes.
        language: espeak's, for the phonemes.
    """

    def __init__(
        self, source: str = "onnx-community/Kokoro-82M-v1.0-ONNX", name: str = "af_heart", language: str = "en-us"
    ) -> None:
        phonemize("", language)  # refuses an unknown one before any work
        styles = Path(name).expanduser() if name.endswith(".bin") else fetch(source, f"voices/{name}.bin")
        require(styles.is_file(), f"{styles} does not exist. Give the path of a Kokoro voice's .bin file.")
        size = styles.stat().st_size
        require(
            size and size % (4 * _STYLE_WIDTH) == 0,
            f"{styles} has {size} bytes, so it is not a Kokoro voice, which is rows of {_STYLE_WIDTH} float32.",
        )
        self._styles, self._language = np.fromfile(styles, "<f4").reshape(-1, 1, _STYLE_WIDTH), language
        self._files = styles, fetch(source, "tokenizer.json"), fetch(source, "onnx/model.onnx")
        with fetching(str(self._files[1])):
            self._ids = json.loads(self._files[1].read_bytes())["model"]["vocab"]
        self._graph = CutGraph(self._files[2], _EMBEDDING)

    def fingerprint(self) -> str:
        return files_digest(*self._files)

    def phonemes(self, text: str) -> str:
        symbols = phonemize(text, self._language).translate(_OWN_SYMBOLS)
        return "".join(symbol for symbol in symbols if symbol in self._ids)

    def encode(self, text: str) -> Latent:
        phonemes = self.phonemes(text)
        require(
            any(map(str.isalpha, phonemes)), f"Kokoro found nothing to say in {text!r}. Give a sentence with words."
        )
        require(
            len(phonemes) <= _MAX_PHONEMES,
            f'"{text[:40]}..." has {len(phonemes)} phonemes, but Kokoro speaks at most {_MAX_PHONEMES}. Split it.',
        )
        tokens = (_EDGE, *phonemes, _EDGE)
        front = self._graph.front(
            {
                "input_ids": np.array([[self._ids[token] for token in tokens]], np.int64),
                "style": self._styles[min(len(phonemes), len(self._styles) - 1)],
                "speed": np.ones(1, np.float32),
            }
        )

        def decode(embedding: np.ndarray) -> Tensor:
            return to_waveform(self._graph.back(front, embedding.T[None]), _RATE)

        return Latent(tokens, front[_EMBEDDING][0].T, np.arange(len(tokens)), decode)
