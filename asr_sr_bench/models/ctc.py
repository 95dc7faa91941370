"""wav2vec2 and the other CTC models of transformers."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

from asr_sr_bench.audio.io import at_rate
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.pieces import phrases
from asr_sr_bench.batch import Batch, send
from asr_sr_bench.common.bfloat16 import bfloat16_where_fast
from asr_sr_bench.common.languages import ENGLISH, described, known_language, language_code, names_for
from asr_sr_bench.decision import Decision, Passage
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.models.base import Access, CleanFeatures, Drift, RecogniserError, TokenRecogniser
from asr_sr_bench.models.ctc_batches import padded_logits, takes_padding
from asr_sr_bench.models.ctc_text import Spelling
from asr_sr_bench.models.formats.hub import (
    fetching,
    network_fingerprint,
    pretrained,
    pretrained_network,
    save_pretrained,
)
from asr_sr_bench.models.padding import unpadded

_ENGLISH_MODEL = "facebook/wav2vec2-base-960h"
_LONGEST_WHOLE = 30 * SAMPLE_RATE
_PHRASES_AT_ONCE = 16
_NOT_FINITE = -1
_PAUSE_SECONDS = 0.5
_STATES_WEIGHT = 2.0  # in hardening


class CTC(TokenRecogniser):
    """A CTC recogniser of transformers, which decodes the best path with no language model.

    A model that reads the waveform gives gradients. One that reads spectra from its own extractor gives scores.

    Args:
        source: a name on Hugging Face, or a folder with the model, its tokenizer and its feature extractor.
        language: the spoken language. A model with an adapter for each language, as MMS has, loads that one. The
            adapter's own name, such as "srp-script_latin", chooses among several.
    """

    has_approximation = has_distributions = True
    window_samples = 4 * _LONGEST_WHOLE  # so that even the shortest piece of a recording is heard by phrases
    hardening: ClassVar[Mapping[str, Any]] = {"epochs": 20, "batch_size": 6}
    version = loss_version = 2

    def __init__(self, source: str = _ENGLISH_MODEL, language: str | None = None) -> None:
        super().__init__()
        if language and source == _ENGLISH_MODEL:
            require(
                language_code(language) == ENGLISH,
                f'"{source}" knows English only, not {described(language)}. Set source to a model for that language.',
            )
        self.network = pretrained_network(AutoModelForCTC, source)
        config = self.network.config
        self._tokenizer = pretrained(AutoTokenizer, source)
        if getattr(config, "adapter_attn_dim", None) and self._tokenizer.target_lang:
            self._load_adapter(source, language or self._tokenizer.target_lang)
        self._extractor = pretrained(AutoFeatureExtractor, source)
        self.access = Access.GRADIENTS if self.network.main_input_name == "input_values" else Access.SCORES
        self._blank: int = getattr(config, "blank_token_id", config.pad_token_id)
        self._spelling = Spelling(self._tokenizer, self._blank, config.vocab_size)

    def _load_adapter(self, source: str, language: str) -> None:
        adapter = _adapter_for(language, self._tokenizer.vocab, source)
        if known_language(adapter):
            self.settled_params = {"language": adapter}
        if adapter == self._tokenizer.target_lang:  # its weights are the checkpoint's own
            return
        with fetching(f"{source}, language {adapter}"):
            self.network.load_adapter(adapter)
            self._tokenizer = pretrained(AutoTokenizer, source, target_lang=adapter)
            self._tokenizer.set_target_lang(adapter)  # drops the tokens saved with another language
        self.network.config.pad_token_id = self._tokenizer.pad_token_id

    def rows_per_pass(self, samples: int) -> int:
        return 1

    def fingerprint(self) -> str:
        return network_fingerprint(self.network, self._tokenizer.get_vocab(), self._extractor.to_json_string())

    def freeze_fixed_parts(self) -> None:
        """Freeze the convolutions. transformers' `freeze_feature_encoder` would stop gradients to the audio too."""
        for name, parameter in self.network.named_parameters():
            if ".feature_extractor." in name or name.endswith("masked_spec_embed"):
                parameter.requires_grad_(False)

    def spared_by_hardening(self) -> Sequence[nn.Module]:
        """The top third of the layers, and the head. The lower ones learn to give them what they already know."""
        layers = getattr(getattr(self.network.base_model, "encoder", None), "layers", [])
        heads = [child for name, child in self.network.named_children() if name.endswith("head")]
        return [*layers[math.ceil(2 * len(layers) / 3) :], *heads]

    def imitated(self, features: Batch) -> Batch:
        """Each frame's logits, followed by its states at one third and two thirds of the depth."""

        def frames(waveforms: Tensor) -> Tensor:
            output = self.network(self._input(waveforms), output_hidden_states=True)
            depth = len(output.hidden_states) - 1
            states = [output.hidden_states[math.ceil(thirds * depth / 3)] for thirds in (1, 2)]
            aligned = [state for state in states if state.shape[1] == output.logits.shape[1]]
            return torch.cat([output.logits, *aligned], dim=2)

        rows = Batch.of(unpadded(frames, features))
        return features.with_values(rows.values, rows.lengths)

    def drift_from(self, wanted: Tensor) -> Drift:
        """The CTC loss of the teacher's transcript for each frame, plus the distance of the states.

        A room smears a letter over several frames. Held to the teacher's own frame, the model would learn to drop it.
        """
        logits = self.network.config.vocab_size
        path = wanted[:, :logits].argmax(dim=1).tolist()
        transcript = [token for token, _ in groupby(path) if token != self._blank]
        of_states = super().drift_from(wanted[:, logits:])

        def drift(output: Tensor) -> Tensor:
            loss, _ = self._label_loss(Batch.of([output[:, :logits].log_softmax(dim=1)]), [transcript])
            return loss[0] / len(output) + _STATES_WEIGHT * of_states(output[:, logits:])

        return drift

    def save(self, folder: Path) -> None:
        """As transformers loads it."""
        save_pretrained(folder, self.network, self._tokenizer, self._extractor)

    def encode(self, features: Batch) -> Batch:
        """(batch, frames, vocabulary), log probabilities. Audio over 30 s is heard phrase by phrase."""
        if features.values.shape[1] <= _LONGEST_WHOLE:
            logits = self._heard_whole(features)
        else:
            logits = Batch.of([self._heard_by_phrases(row) for row in features.rows()])
        return features.with_values(logits.values.float().log_softmax(dim=2), logits.lengths).masked()

    def _heard_whole(self, clips: Batch) -> Batch:
        """Their logits. On a CPU clips run alone, since padding would only cost."""
        fits = self._extractor.sampling_rate == SAMPLE_RATE and takes_padding(self.network.config)
        if fits and not clips.values.is_cpu:
            return padded_logits(self.network, clips, self._extractor.do_normalize)
        return Batch.of([self._logits(row) for row in clips.rows()])

    def _heard_by_phrases(self, waveform: Tensor) -> Tensor:
        """Logits for any length. These models learn from one speaker a clip, and err more on two at once."""
        spans = phrases(waveform) if len(waveform) > _LONGEST_WHOLE else [slice(None)]
        heard = []
        for first in range(0, len(spans), _PHRASES_AT_ONCE):
            clips = Batch.of([waveform[span] for span in spans[first : first + _PHRASES_AT_ONCE]])
            heard += self._heard_whole(clips).rows()
        # One frame stands in for the one that is lost at each cut. It parts the words, but may be a blank to the loss.
        odds = {self._blank: 0.0, self._spelling.delimiter: 0.1}
        cut = heard[0].new_tensor([[odds.get(label, -100.0) for label in range(heard[0].shape[1])]])
        return torch.cat([frames for phrase in heard for frames in (cut, phrase)][1:])

    def _logits(self, waveform: Tensor) -> Tensor:
        rate = self._extractor.sampling_rate
        if self.access < Access.GRADIENTS:
            inputs = self._extractor(at_rate(waveform, rate).numpy(force=True), sampling_rate=rate, return_tensors="pt")
            mask = inputs.get("attention_mask", torch.ones(1))  # some extractors pad even a single clip
            logits = self.network(**inputs.to(waveform.device)).logits[0]
            return logits[: math.ceil(len(logits) * int(mask.sum()) / mask.numel())]
        return self.network(self._input(waveform[None])).logits[0]

    def _input(self, waveforms: Tensor) -> Tensor:
        """The extractor's work on (clips, samples), redone so that gradients flow. OmniASR's has ways of its own."""
        waveforms = at_rate(waveforms, self._extractor.sampling_rate)
        is_omniasr = self.network.config.model_type == "omniasr_ctc"
        if self._extractor.do_normalize:
            waveforms = functional.layer_norm(waveforms, waveforms.shape[1:], eps=1e-5 if is_omniasr else 1e-7)
        return waveforms[:, None] if is_omniasr else waveforms

    def approximation(self, clean: CleanFeatures) -> Callable[[Batch], Batch]:
        """Products are in bfloat16 where that is faster."""

        def encode(features: Batch) -> Batch:
            with bfloat16_where_fast(features.values.device):
                return self.encode(features)

        return encode

    def distributions(self, encoded: Batch) -> list[Tensor]:
        return encoded.rows()

    def _decisions(self, encoded: Batch) -> list[Decision]:
        paths = encoded.values.argmax(dim=2).masked_fill(encoded.values.isnan().any(dim=2), _NOT_FINITE).tolist()
        decisions = []
        for name, path, size in zip(encoded.ids, paths, encoded.sizes, strict=True):
            if _NOT_FINITE in path:
                raise RecogniserError(f"the scores of {name} are not finite")
            decisions.append(Decision(self._text(path[:size]), passages=tuple(self._passages(path[:size]))))
        return decisions

    def _text(self, path: Sequence[int]) -> str:
        return self._spelling.text([token for token, _ in groupby(path)])

    def _passages(self, path: Sequence[int]) -> Iterator[Passage]:
        """The text between pauses. There are none if the model's config does not tell how long a frame is."""
        config = self.network.config
        spoken = [frame for frame, token in enumerate(path) if token not in (self._blank, self._spelling.delimiter)]
        if not spoken or not hasattr(config, "inputs_to_logits_ratio") or getattr(config, "add_adapter", False):
            return
        seconds = config.inputs_to_logits_ratio / self._extractor.sampling_rate
        pauses = [(one, other) for one, other in pairwise(spoken) if (other - one) * seconds > _PAUSE_SECONDS]
        starts, ends = [spoken[0], *(other for _, other in pauses)], [*(one for one, _ in pauses), spoken[-1]]
        for first, last in zip(starts, ends, strict=True):
            yield Passage(first * seconds, (last + 1) * seconds, self._text(path[first : last + 1]))

    def loss(self, encoded: Batch, texts: Sequence[str], first_token_weight: float = 1.0) -> Tensor:
        """(batch,), minus the log probability of each text, in nats; CTC has no first token to weigh.

        A text may end in the mark between words or not, since checkpoints differ in that and both read the same.
        Infinite, with a zero gradient, where a clip has too few frames for its text.
        """
        labels = [self._spelling.labels(text) for text in texts]
        loss, is_too_long = self._label_loss(encoded, labels)
        if (delimiter := self._spelling.delimiter) is not None:
            ended, has_no_room = self._label_loss(encoded, [[*label, delimiter] for label in labels])
            loss = -torch.logaddexp(-loss, -ended.masked_fill(has_no_room, torch.inf))
        return loss.masked_fill(is_too_long, torch.inf)

    def _label_loss(self, encoded: Batch, labels: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Each row's loss, and whether it has too few frames for its labels. The loss is then 0."""
        device = encoded.values.device
        flat = send([token for label in labels for token in label], device)
        counts = [len(label) for label in labels]
        # A repeated token needs a blank between its two frames.
        needed = send([len(label) + sum(a == b for a, b in pairwise(label)) for label in labels], device)
        frames, blank = encoded.values.transpose(0, 1), self._blank
        loss = functional.ctc_loss(frames, flat, encoded.sizes, counts, blank, "none", zero_infinity=True)  # type: ignore[arg-type]
        return loss, needed > encoded.lengths

    def as_written(self, text: str) -> str:
        """In the vocabulary's case, without the punctuation that it lacks. Refused if that changes a word."""
        written = self._spelling.written(text)
        heard = self._spelling.text(self._spelling.labels(written))
        require(
            normalise(heard) == normalise(text),
            f'the nearest that the recogniser can write to "{text}" is "{heard}". Use words that it can spell.',
        )
        return written


def _adapter_for(language: str, adapters: Collection[str], source: str) -> str:
    if language in adapters:
        return language
    found = sorted(names_for(language, adapters))
    require(found, f'"{source}" has no adapter for {described(language)}. Its vocab.json lists those that it has.')
    require(
        len(found) == 1,
        f'"{source}" has several adapters for {described(language)}. Set its parameter language to one of: '
        f"{', '.join(found)}",
    )
    return found[0]
