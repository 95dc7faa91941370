"""Whisper (Radford et al., 2022, arXiv:2212.04356) of any size, on transformers' weights."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoConfig, AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.features.whisper_mel import FFT_SIZE, HOP, WhisperMel
from asr_sr_bench.models.base import Access, CutOff, Margins, Recogniser, RecogniserError
from asr_sr_bench.models.formats.hub import network_fingerprint, pretrained, pretrained_network, save_pretrained
from asr_sr_bench.models.whisper_decoding import decoder_states
from asr_sr_bench.models.whisper_encoding import Sketch, encode
from asr_sr_bench.models.whisper_margins import WordMargins
from asr_sr_bench.models.whisper_options import Decoding
from asr_sr_bench.models.whisper_settings import greedy_rules, own_language, search, set_up_search
from asr_sr_bench.modes import frozen

_REMEMBERED_DRAFTS = 1024
_GPU_WINDOWS = 16
_MARKS = (".", "...", ",", "?")
_FRESH_PADDING = SAMPLE_RATE // 2


class Whisper(Recogniser):
    """Transcripts in one language. Audio over 30 s is heard window by window.

    Args:
        source: a name on Hugging Face, or a folder.
        language: the code of the spoken language. By default the checkpoint's own, or else "en". It is never guessed.
        timestamps: let it write times, which are then taken out. Each window is still decoded once.
        first_token_ban: follow the checkpoint's ban on ending at once, which forces a token even on silence.
        no_speech_threshold: drop a window whose odds of no speech are above this, unless its transcript is confident.
    """

    access = Access.GRADIENTS
    min_samples = FFT_SIZE
    has_word_margins = True

    def __init__(
        self,
        source: str = "openai/whisper-tiny",
        language: str | None = None,
        timestamps: bool = False,
        first_token_ban: bool = True,
        no_speech_threshold: float | None = None,
    ) -> None:
        super().__init__()
        require(no_speech_threshold is None or 0 <= no_speech_threshold < 1, "no_speech_threshold must be from 0 to 1")
        config = pretrained(AutoConfig, source)
        require(
            config.model_type == "whisper",
            f'"{source}" is a {config.model_type} model, not Whisper. For a CTC model, use the type wav2vec2.',
        )
        self.network = pretrained_network(WhisperForConditionalGeneration, source)
        self._tokenizer = pretrained(AutoTokenizer, source)
        vocabulary = self._tokenizer.get_vocab()
        language = own_language(self.network, vocabulary) if language is None else language
        self.settled_params = {"language": language}
        rules = greedy_rules(self.network, vocabulary, source, language)
        require(not timestamps or config.vocab_size > rules.prompt[-1] + 1, f'"{source}" has no tokens for times.')
        self._greedy = replace(
            rules,
            prompt=rules.prompt[:-1] if timestamps else rules.prompt,
            banned_first=rules.banned_first if first_token_ban else (),
        )
        self._decoding = Decoding(self._greedy, rules.prompt[-1], no_speech_threshold)
        self.decoding = self._decoding.description
        self._generation_config = self.network.generation_config  # a search replaces it
        self._search = set_up_search(self.network, self._greedy, source, always=timestamps)
        self._positions: int = config.max_source_positions
        self.max_loss_samples = 2 * self._positions * HOP
        self._drafts: dict[tuple[str, int], list[int]] = {}
        self.stages["log_mel"] = WhisperMel(config.num_mel_bins, 2 * self._positions)

    def rows_per_pass(self, samples: int) -> int:
        # Every clip costs a whole window, which alone overflows a CPU's cache: a batch would only take more memory.
        return 1

    def fingerprint(self) -> str:
        searched = [self._search] if self._search else []
        return network_fingerprint(self.network, vars(self._greedy), self._tokenizer.get_vocab(), *searched)

    def freeze_fixed_parts(self) -> None:
        self.network.model.encoder.embed_positions.requires_grad_(False)

    def save(self, folder: Path) -> None:
        """As transformers loads it."""
        seconds = 2 * self._positions * HOP // SAMPLE_RATE
        extractor = WhisperFeatureExtractor(self.network.config.num_mel_bins, chunk_length=seconds)
        save_pretrained(folder, self.network, self._generation_config, self._tokenizer, extractor)

    def encode(self, features: Batch) -> Batch:
        """(batch, windows * 1500, width), the encoder's output."""
        windows = features.values.unflatten(1, (-1, 2 * self._positions)).flatten(0, 1)
        parts = windows.split(1 if windows.is_cpu else _GPU_WINDOWS)
        heard = torch.cat([encode(self.network.model.encoder, part) for part in parts])
        return features.with_values(heard.reshape(len(features), -1, heard.shape[2]), features.lengths // 2).masked()

    def sketcher(self, reference: Tensor) -> Callable[[Tensor], str] | None:
        if (sketch := self._sketch(reference)) is None:
            return None

        @torch.no_grad()
        def hear(audio: Tensor) -> str:
            if len(audio) > 2 * self._positions * HOP:
                return self.transcribe(Batch.of([audio]).to(reference.device))[0]
            return self._hear(("sketch", 0), sketch(audio)[0])

        return hear

    def word_margins(self, reference: Tensor, transcript: str, words: Collection[str]) -> Margins | None:
        """They come from the sketch."""
        prompt = [*self._greedy.prompt, *self._decoding.opening]
        tokens = self._tokens(transcript)[: self._greedy.limit - len(prompt)]
        margins = WordMargins(tokens, cache(lambda token: self._spelled([token])), words)
        if not margins.spellings or (sketch := self._sketch(reference)) is None:
            return None
        fed = torch.tensor([[*prompt, *tokens[:-1]]], device=reference.device)

        def measure(audio: Tensor) -> dict[str, Tensor]:
            with frozen(self):
                states = decoder_states(self.network.model.decoder, fed, sketch(audio))[0, len(prompt) - 1 :]
                return margins(self.network.proj_out(states).cpu())

        return measure

    def _sketch(self, reference: Tensor) -> Callable[[Tensor], Tensor] | None:
        """From a variant of `reference` to nearly the encoder's output."""
        if len(reference) > self._positions * HOP:  # too little padding to be worth it
            return None
        with torch.no_grad():
            sketch = Sketch(self.network.model.encoder, self.features(Batch.of([reference])).values)

        def encode_sketch(audio: Tensor) -> Tensor:
            fresh = (max(len(audio), len(reference)) + _FRESH_PADDING) // (2 * HOP)
            return sketch(self.features(Batch.of([audio]).to(reference.device)).values, fresh)

        return encode_sketch

    @torch.no_grad()
    def decode(self, encoded: Batch) -> list[str]:
        texts = []
        for name, row in zip(encoded.ids, encoded.rows(), strict=True):
            parts = [self._hear((name, index), heard) for index, heard in enumerate(row.split(self._positions))]
            kind = CutOff if any(isinstance(part, CutOff) for part in parts) else str
            texts.append(kind(" ".join(filter(None, parts))))
        return texts

    def _hear(self, window: tuple[str, int], heard: Tensor) -> str:
        try:
            if self._search or self._decoding.timestamps:
                tokens = search(self.network, heard[None], self._greedy, self._decoding.processors())
            else:
                tokens = self._drafts[window] = self._greedy(self.network, heard[None], self._drafts.pop(window, ()))
        except FloatingPointError as error:
            raise RecogniserError(f"{error} on {window[0]}") from None
        if len(self._drafts) > _REMEMBERED_DRAFTS:
            del self._drafts[next(iter(self._drafts))]
        if self._decoding.drops(self.network, heard[None], tokens):
            return ""
        ran_on = len(self._greedy.prompt) + len(tokens) >= self._greedy.limit
        if self._decoding.timestamps:
            tokens = [token for token in tokens if token < self._decoding.no_timestamps]
        return CutOff(self._text(tokens)) if ran_on else self._text(tokens)

    def _text(self, tokens: list[int]) -> str:
        return self._spelled(tokens).strip()

    def _spelled(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def loss(self, encoded: Batch, texts: Sequence[str], first_token_weight: float = 1.0) -> Tensor:
        """(batch,), the mean cross-entropy of each text's tokens and the end token, in nats. The prompt is only fed."""
        rows = zip(self._first_windows(encoded), texts, strict=True)
        return torch.stack([self._loss(heard, text, first_token_weight) for heard, text in rows])

    def silence_loss(self, encoded: Batch) -> Tensor:
        """(batch,), the cross-entropy after the bans of the shortest output without a word that they allow."""
        tokens = [*self._wordless(), self._greedy.end]
        odds = [self._decoding.odds(self.network, heard, tokens)[0] for heard in self._first_windows(encoded)]
        return -torch.stack(odds).sum(dim=1)

    def _wordless(self) -> list[int]:
        if self._decoding.timestamps or self._greedy.end not in self._greedy.banned_first:
            return self._decoding.opening
        banned = {*self._greedy.banned, *self._greedy.banned_first}
        allowed = [tokens for tokens in map(self._tokens, _MARKS) if not banned.intersection(tokens)]
        require(allowed, "Whisper's bans leave it no output without a word.")
        return allowed[0]

    def _first_windows(self, encoded: Batch) -> Tensor:
        if encoded.values.shape[1] > self._positions:
            for name, length in zip(encoded.ids, encoded.lengths.tolist(), strict=True):
                require(
                    length <= self._positions,
                    f"{name} is longer than {2 * self._positions * HOP / SAMPLE_RATE:g} s. Whisper transcribes such "
                    "audio whole, but its loss covers one window: cut the clip, or use an attack that needs text only.",
                )
        return encoded.values[:, None, : self._positions]

    def _loss(self, heard: Tensor, text: str, first_token_weight: float) -> Tensor:
        prompt = [*self._greedy.prompt, *self._decoding.opening]
        # Whisper puts a space before its first word. A runaway transcript is scored as far as the decoder reaches.
        words = self._tokens(text)[: self._greedy.limit - len(prompt)]
        tokens = torch.tensor([*prompt, *words, self._greedy.end]).to(heard.device, non_blocking=True)
        states = decoder_states(self.network.model.decoder, tokens[None, :-1], heard)[0, len(prompt) - 1 :]
        logits = self.network.proj_out(states)
        terms = functional.cross_entropy(logits, tokens[len(prompt) :], reduction="none")
        if self._decoding.timestamps:  # any time ends the words as well
            closing = logits[-1].log_softmax(dim=0)[self._decoding.no_timestamps + 1 :].logsumexp(dim=0)
            terms = torch.cat([terms[:-1], -torch.logaddexp(-terms[-1:], closing)])
        return (terms.sum() + (first_token_weight - 1) * terms[0]) / (len(terms) + first_token_weight - 1)

    def _tokens(self, text: str) -> list[int]:
        spaced = f" {text.strip()}".rstrip()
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
