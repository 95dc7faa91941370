"""Whisper (Radford et al., 2022, arXiv:2212.04356) of any size, on transformers' weights."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch, send
from asr_sr_bench.common import bfloat16
from asr_sr_bench.common.evaluation_mode import frozen
from asr_sr_bench.common.languages import whisper_code
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import require
from asr_sr_bench.features.whisper_mel import FFT_SIZE, HOP, WhisperMel
from asr_sr_bench.models.base import Access, CleanFeatures, Drift, Margins, TokenRecogniser
from asr_sr_bench.models.formats.hub import network_fingerprint, pretrained, pretrained_network, save_pretrained
from asr_sr_bench.models.whisper.approximation import Approximate, ApproximateEncoder, Approximation
from asr_sr_bench.models.whisper.decoding import next_logits
from asr_sr_bench.models.whisper.encoding import CPU_WINDOWS, GPU_WINDOWS, beside, encode
from asr_sr_bench.models.whisper.loss import cross_entropy
from asr_sr_bench.models.whisper.margins import WordMargins
from asr_sr_bench.models.whisper.passages import passages
from asr_sr_bench.models.whisper.settings import greedy_rules, own_language, set_up_search
from asr_sr_bench.models.whisper.times import Times
from asr_sr_bench.models.whisper.windows import Window, WindowDecoder, windows_of

_STATES_WEIGHT = 3.0  # in hardening
_WINDOWS_A_PIECE = 4
"""A long recording comes in pieces of several windows, so that no window of it is taken for a whole clip."""
_MARKS = (".", "...", ",", "?")


class Whisper(TokenRecogniser):
    """Transcripts in one language, by default those of OpenAI's `whisper.transcribe` at a temperature of 0.

    Audio over 30 s is heard window by window.

    Args:
        source: a name on Hugging Face, or a folder.
        language: the spoken language. By default the checkpoint's own, or else English. It is never guessed.
        timestamps: let it write times, if it has tokens for them. The transcript leaves them out.
        first_token_ban: follow the checkpoint's ban on ending at once, which forces a word only without timestamps.
        no_speech_threshold: drop a window whose odds of no speech are above this, unless its transcript is confident.
        padding: what is filled up with zeros to 30 s. OpenAI's program pads the features, and transformers the audio.
    """

    access = Access.GRADIENTS
    min_samples = FFT_SIZE
    has_word_margins = has_approximation = has_distributions = True
    hardening: ClassVar[Mapping[str, Any]] = {"learning_rate": 3e-5, "crop_seconds": 30.0, "batch_size": 1}
    version = 3

    def __init__(
        self,
        source: str = "openai/whisper-tiny",
        language: str | None = None,
        timestamps: bool = True,
        first_token_ban: bool = True,
        no_speech_threshold: float | None = 0.6,
        padding: Literal["features", "audio"] = "features",
    ) -> None:
        super().__init__()
        require(no_speech_threshold is None or 0 <= no_speech_threshold < 1, "no_speech_threshold must be from 0 to 1")
        require(padding in ("features", "audio"), f'padding must be "features" or "audio", not "{padding}"')
        config = pretrained(AutoConfig, source)
        require(
            config.model_type == "whisper",
            f'"{source}" is a {config.model_type} model, not Whisper. Use the type wav2vec2 for a CTC model, and '
            "seq2seq for any other.",
        )
        self.network = pretrained_network(WhisperForConditionalGeneration, source)
        self._tokenizer = pretrained(AutoTokenizer, source)
        vocabulary = self._tokenizer.get_vocab()
        language = own_language(self.network, vocabulary) if language is None else whisper_code(language)
        self.settled_params = {"language": language}

        self._own_rules = greedy_rules(self.network, vocabulary, source, language)
        self._greedy = self._own_rules if first_token_ban else replace(self._own_rules, banned_first=())
        time_zero = vocabulary["<|notimestamps|>"] + 1
        if timestamps and config.vocab_size > time_zero:
            times = Times(time_zero, self._greedy.end)
            self._greedy = replace(self._greedy, prompt=self._greedy.prompt[:-1], times=times)
        self._generation_config = self.network.generation_config  # a search replaces it
        self._search = set_up_search(self.network, self._greedy, source)

        no_speech = vocabulary.get("<|nospeech|>", vocabulary.get("<|nocaptions|>"))
        threshold = None if no_speech is None else no_speech_threshold
        # With padded audio nothing shows where the clip ends, so no part of a window is heard again.
        resumes = self._greedy.times is not None and padding == "features"
        earlier_text = vocabulary["<|startofprev|>"] if resumes else None
        self._windows = WindowDecoder(self._greedy, no_speech, threshold, bool(self._search), earlier_text)
        self.decoding = f"{self._windows.description}, on padded {padding}"

        self._positions: int = config.max_source_positions
        self._window_samples = self.max_loss_samples = 2 * self._positions * HOP
        self.window_samples = _WINDOWS_A_PIECE * self._window_samples
        self.stages["log_mel"] = WhisperMel(config.num_mel_bins, 2 * self._positions, padding == "features")

    def rows_per_pass(self, samples: int) -> int:
        """Gradients gain nothing from a batch on a CPU, but decoding reads each weight once for all its rows."""
        return 1 if torch.is_grad_enabled() else CPU_WINDOWS

    def fingerprint(self) -> str:
        """Of the checkpoint and its language, so that it is known as the same recogniser under other options."""
        searched = [self._search] if self._search else []
        return network_fingerprint(self.network, vars(self._own_rules), self._tokenizer.get_vocab(), *searched)

    def forget_drafts(self) -> None:
        self._windows.drafts.clear()

    def freeze_fixed_parts(self) -> None:
        self.network.model.encoder.embed_positions.requires_grad_(False)

    def drift_from(self, wanted: Tensor) -> Drift:
        """The cross-entropy of the teacher's transcript of each window, plus the distance of the encoder's output.

        Only the encoder learns, since the imitated output does not depend on the decoder.
        """
        width = self.network.config.d_model
        texts = self.decode(Batch.of(wanted.split(self._positions)))
        of_states = super().drift_from(wanted[:, :width])

        def drift(output: Tensor) -> Tensor:
            of_words = self.loss(Batch.of(output.split(self._positions)), texts).mean()
            return of_words + _STATES_WEIGHT * of_states(output[:, :width])

        return drift

    def save(self, folder: Path) -> None:
        """As transformers loads it."""
        seconds = self._window_samples // SAMPLE_RATE
        extractor = WhisperFeatureExtractor(self.network.config.num_mel_bins, chunk_length=seconds)
        save_pretrained(folder, self.network, self._generation_config, self._tokenizer, extractor)

    def encode(self, features: Batch) -> Batch:
        """(batch, windows * 1500, width + 2 * bands), the encoder's output beside the features that it came from.

        `decode` needs the features to hear the rest of a window again.
        """
        windows = features.values.unflatten(1, (-1, 2 * self._positions)).flatten(0, 1)
        return beside(encode(self.network.model.encoder, windows), features)

    def approximation(self, clean: CleanFeatures) -> Callable[[Batch], Batch]:
        """The padding's states are the clean clip's, and products are in bfloat16 where that is faster."""
        if type(self).encode is not Whisper.encode:  # a subclass's own
            return self.encode
        return Approximation(self.network.model.encoder, clean, self.encode)

    def sketcher(self, reference: Tensor) -> Callable[[Tensor], str] | None:
        if (approximate := self._for_variants(reference)) is None:
            return None

        @torch.no_grad()
        def hear(audio: Tensor) -> str:
            if len(audio) > self._window_samples:
                return self.transcribe(Batch.of([audio]).to(reference.device))[0]
            window = Window("sketch")
            self._windows.hear(self.network, [window], *approximate(audio))
            return self._decision([window]).answer

        return hear

    def word_margins(self, reference: Tensor, transcript: str, words: Collection[str]) -> Margins | None:
        """How far each word is from being misheard, estimated without the padding."""
        prompt = [*self._greedy.prompt, *self._greedy.opening]
        tokens = self._tokens(transcript)[: self._greedy.limit - len(prompt)]
        margins = WordMargins(tokens, cache(lambda token: self._spelled([token])), words)
        if not margins.spellings or (approximate := self._for_variants(reference)) is None:
            return None

        def measure(audio: Tensor) -> dict[str, Tensor]:
            with frozen(self):
                heard, _ = approximate(audio)
                return margins(next_logits(self.network, heard, [[*prompt, *tokens[:-1]]], [len(tokens)]).cpu())

        return measure

    def _for_variants(self, reference: Tensor) -> Callable[[Tensor], tuple[Tensor, Tensor]] | None:
        """From a variant of `reference` to nearly the encoder's output, and to its features."""
        if len(reference) > self._window_samples // 2:  # too little padding to be worth it
            return None
        encoder = ApproximateEncoder(self.network.model.encoder, lambda _: self.features(Batch.of([reference])).values)

        def encode_variant(audio: Tensor) -> tuple[Tensor, Tensor]:
            features = self.features(Batch.of([audio]).to(reference.device)).values
            return encoder(features[:, : 2 * self._positions], ["reference"]), features

        return encode_variant

    def _decisions(self, encoded: Batch) -> list[Decision]:
        decisions = []
        for windows in self._hear(encoded):
            found = passages(windows, self._positions, self._greedy.times, self._text) if self._greedy.times else ()
            decisions.append(replace(self._decision(windows), passages=tuple(found)))
        return decisions

    def distributions(self, encoded: Batch) -> list[Tensor]:
        """A step for each token that it writes at first in a clip's first window, and one for the end."""
        prompt, room = self._greedy.prompt, self._greedy.limit - len(self._greedy.prompt)
        texts = [windows[0].rounds[0][1][: room - 1] if windows[0].rounds else [] for windows in self._hear(encoded)]
        heard = encoded.values[:, : self._positions, : self.network.config.d_model].contiguous()
        counts = [len(text) + 1 for text in texts]
        logits = next_logits(self.network, heard, [[*prompt, *text] for text in texts], counts)
        return list(logits.log_softmax(dim=1).split(counts))

    @torch.no_grad()
    def _hear(self, encoded: Batch) -> list[list[Window]]:
        """Each clip's windows, with their tokens."""
        values, width = encoded.values.unflatten(1, (-1, self._positions)), self.network.config.d_model
        clips = [
            windows_of(name, row[: size // self._positions, :, width:])
            for name, row, size in zip(encoded.ids, values, encoded.sizes, strict=True)
        ]
        places = [(row, window.index) for row, windows in enumerate(clips) for window in windows]
        at_once = CPU_WINDOWS if values.is_cpu else GPU_WINDOWS
        for start in range(0, len(places), at_once):
            group = places[start : start + at_once]
            picked = send(group, values.device).unbind(dim=1)
            heard, features = values[:, :, :, :width][picked], values[:, :, :, width:][picked]
            features = features.reshape(len(group), 2 * self._positions, -1)
            self._windows.hear(self.network, [clips[row][index] for row, index in group], heard, features)
        return clips

    def _decision(self, windows: Sequence[Window]) -> Decision:
        parts = [self._text([token for token in window.tokens if token < self._greedy.end]) for window in windows]
        return Decision(" ".join(filter(None, parts)), cut_off=any(window.cut_off for window in windows))

    def _text(self, tokens: list[int]) -> str:
        return self._spelled(tokens).strip()

    def _spelled(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def loss(self, encoded: Batch, texts: Sequence[str], first_token_weight: float = 1.0) -> Tensor:
        """(batch,), the mean cross-entropy of each text's tokens and the end token, in nats. The prompt is only fed."""
        heard, tokens = self._first_windows(encoded), list(map(self._tokens, texts))
        if isinstance(encoded, Approximate) and heard.is_cpu and bfloat16.has_bfloat16(heard.device):
            with bfloat16.bfloat16_where_fast(heard.device):  # a GPU would only launch more kernels for it
                return cross_entropy(self.network, self._greedy, heard.bfloat16(), tokens, first_token_weight)
        return cross_entropy(self.network, self._greedy, heard, tokens, first_token_weight)

    def silence_loss(self, encoded: Batch) -> Tensor:
        """(batch,), the cross-entropy after the bans of the shortest output without a word that they allow."""
        prompts = [self._greedy.prompt] * len(encoded)
        texts = [[*self._wordless(), self._greedy.end]] * len(encoded)
        return -self._greedy.log_probabilities(self.network, self._first_windows(encoded), prompts, texts)

    def _wordless(self) -> list[int]:
        if self._greedy.times or self._greedy.end not in self._greedy.banned_first:
            return self._greedy.opening
        banned = {*self._greedy.banned, *self._greedy.banned_first}
        allowed = [tokens for tokens in map(self._tokens, _MARKS) if not banned.intersection(tokens)]
        require(allowed, "Whisper's bans leave it no output without a word.")
        return allowed[0]

    def _first_windows(self, encoded: Batch) -> Tensor:
        """(batch, positions, width), the encoder's output for clips that each fit a window."""
        for name, size in zip(encoded.ids, encoded.sizes, strict=True):
            require(
                size <= self._positions,
                f"{name} is longer than {self._window_samples / SAMPLE_RATE:g} s. Whisper transcribes such "
                "audio whole, but its loss covers one window: cut the clip, or use an attack that needs text only.",
            )
        return encoded.values[:, : self._positions, : self.network.config.d_model].contiguous()

    def _tokens(self, text: str) -> list[int]:
        spaced = f" {text.strip()}".rstrip()  # Whisper puts a space before its first word
        return self._tokenizer.encode(spaced, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def as_written(self, text: str) -> str:
        """A person's text as Whisper would write it: a sentence, not in capitals, with a full stop."""
        text = " ".join((text.lower() if text.isupper() else text).split())
        text = re.sub(r"\bi\b", "I", text[:1].upper() + text[1:]) + ("." if text[-1:].isalnum() else "")
        tokens = self._tokens(text)
        spelled = self._text([token for token in tokens if token < self.network.config.vocab_size])
        require(spelled == text, f'Whisper\'s tokenizer turns "{text}" into "{spelled}". Use words that it can spell.')
        count, room = len(tokens), self._greedy.limit - len(self._greedy.prompt)
        require(count <= room, f'"{text[:40]}..." has {count} tokens, but Whisper writes at most {room}. Shorten it.')
        return text
