"""Piper's voices: VITS (Kim et al., 2021, arXiv:2106.06103) as ONNX graphs."""

import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchaudio.functional import resample

from asr_sr_bench.audio.espeak import phonemize
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.hub import fetching
from asr_sr_bench.voices.base import Latent, LatentVoice
from asr_sr_bench.voices.graph import CutGraph, fetch, files_digest, to_waveform

_MEANS, _LOG_SCALES, _DURATIONS = "/enc_p/Split_output_0", "/enc_p/Split_output_1", "/Ceil_output_0"
_PRIOR = "/Add_output_0"
_START, _PAD, _END = "^", "_", "$"
_SINC_ZEROS, _PASSBAND = 64, 0.955  # near the resampler of `decode`, which has no gradients


class Piper(LatentVoice):
    """A Piper voice. Its embedding is the prior's mean: 192 wide, with a row for each token and one for its pad.

    Args:
        source: a repository on Hugging Face or a folder, laid out like rhasspy/piper-voices; or a voice's .onnx
            file, with its .onnx.json beside it.
        name: the voice in a repository or folder.
        speaker: the index of the speaker, in a voice that has several.
        take: another number draws other noise for the prior, and so gives another reading.
        silence: seconds before and after the speech. The voice itself leaves none before, and recognisers then
            often miss the first sound.
    """

    version, has_gradients = 2, True

    def __init__(
        self,
        source: str = "rhasspy/piper-voices",
        name: str = "en_US-ljspeech-medium",
        speaker: int = 0,
        take: int = 0,
        silence: float = 0.2,
    ) -> None:
        require(0 <= silence <= 5, f"silence must be from 0 to 5 seconds, got {silence}.")
        self._silence = round(silence * SAMPLE_RATE)
        self._files = _files(source, name)
        with fetching(str(self._files[1])):
            config = json.loads(self._files[1].read_bytes())
            self._ids, self._language = config["phoneme_id_map"], config["espeak"]["voice"]
            self._rate, speakers = config["audio"]["sample_rate"], config["num_speakers"]
            self._noise, self._length = config["inference"]["noise_scale"], config["inference"]["length_scale"]
        require(0 <= speaker < speakers, f"speaker must be from 0 to {speakers - 1} in this voice, got {speaker}.")
        self._speaker, self._take = speaker, take
        self._graph = CutGraph(self._files[0], _PRIOR, [_MEANS, _LOG_SCALES, _DURATIONS])

    def fingerprint(self) -> str:
        return files_digest(*self._files)

    def phonemes(self, text: str) -> str:
        symbols = unicodedata.normalize("NFD", phonemize(text, self._language))
        return "".join(symbol for symbol in symbols if symbol in self._ids)

    def encode(self, text: str) -> Latent:
        phonemes = self.phonemes(text)
        require(any(map(str.isalpha, phonemes)), f"Piper found nothing to say in {text!r}. Give a sentence with words.")
        tokens = (_START, *phonemes, _END)
        groups = [self._ids[token] + ([] if token == _END else self._ids[_PAD]) for token in tokens]
        ids = np.concatenate(groups, dtype=np.int64)
        # The graph's own random draws cannot be seeded, so both their scales are 0.
        inputs: dict[str, np.ndarray] = {
            "input": ids[None],
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, self._length, 0], np.float32),
            "sid": np.array([self._speaker], np.int64),
        }
        front = self._graph.front({name: inputs[name] for name in self._graph.inputs})
        frames = np.repeat(np.arange(len(ids)), front[_DURATIONS].ravel().astype(int))
        scales = self._noise * np.exp(front[_LOG_SCALES][0].T[frames])
        draws = np.random.default_rng(derive_seed("piper", self._take, phonemes))
        noise = scales * draws.standard_normal(scales.shape, np.float32)

        def decode(embedding: np.ndarray) -> Tensor:
            speech = to_waveform(self._graph.back(front, (embedding[frames] + noise).T[None]), self._rate)
            return functional.pad(speech, (self._silence, self._silence))

        def decode_with_gradients(embedding: Tensor) -> Tensor:
            speech = self._graph.back_with_gradients(front, (embedding[frames] + torch.from_numpy(noise)).T[None])
            speech = resample(speech.flatten(), self._rate, SAMPLE_RATE, _SINC_ZEROS, _PASSBAND)
            return functional.pad(speech, (self._silence, self._silence))

        owners = np.repeat(np.arange(len(tokens)), [len(group) for group in groups])
        return Latent(tokens, front[_MEANS][0].T, owners, decode, decode_with_gradients)


def _files(source: str, name: str) -> tuple[Path, Path]:
    if source.endswith(".onnx"):
        path = Path(source).expanduser()
        require(path.is_file(), f"{path} does not exist. Give the path of a Piper voice's .onnx file.")
        source, place = str(path.parent), path.name
    else:
        require(
            re.fullmatch(r"[a-z]+_[A-Z]+-\w+-\w+", name),
            f'"{name}" is not the name of a Piper voice. Give one such as en_US-ljspeech-medium.',
        )
        place = f"{name.partition('_')[0]}/{name.replace('-', '/')}/{name}.onnx"
    return fetch(source, place), fetch(source, f"{place}.json")
