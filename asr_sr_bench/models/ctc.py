"""wav2vec2 and the other CTC models of transformers."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.models.base import Access, Recogniser
from asr_sr_bench.models.hub import network_fingerprint, pretrained, pretrained_network

_CONTEXT = 2 * SAMPLE_RATE
_HOP = 26 * SAMPLE_RATE
_WINDOW = _HOP + 2 * _CONTEXT


class CTC(Recogniser):
    """Best-path transcripts, with no language model.

    A model that reads the waveform gives gradients. One that reads spectra from its own extractor gives scores.

    Args:
        source: a name on Hugging Face, or a folder with the model, its tokenizer and its feature extractor.
    """

    def __init__(self, source: str = "facebook/wav2vec2-base-960h") -> None:
        super().__init__()
        self.network = pretrained_network(AutoModelForCTC, source)
        self._tokenizer = pretrained(AutoTokenizer, source)
        self._extractor = pretrained(AutoFeatureExtractor, source)
        rate = self._extractor.sampling_rate
        require(rate == SAMPLE_RATE, f'"{source}" takes {rate} Hz audio. Use a model for {SAMPLE_RATE} Hz.')
        self.access = Access.GRADIENTS if self.network.main_input_name == "input_values" else Access.SCORES
        self._blank: int = self.network.config.pad_token_id
        marks = (self._tokenizer.unk_token_id, self._tokenizer.bos_token_id, self._tokenizer.eos_token_id)
        self._silent = {self._blank, *marks}
        pieces = [piece for piece, index in self._tokenizer.get_vocab().items() if index not in self._silent]
        self._alphabet = set("".join(piece for piece in pieces if not piece.startswith(("<", "["))))

    def rows_per_pass(self, samples: int) -> int:
        return 1

    def fingerprint(self) -> str:
        settings = self._tokenizer.get_vocab(), self._extractor.to_json_string()
        return network_fingerprint(self.network, *settings)

    def encode(self, features: Batch) -> Batch:
        """(batch, frames, vocabulary), log probabilities. Rows run alone: padding would leak into a group norm."""
        scores = Batch.of([self._whole(row).log_softmax(dim=1) for row in features.rows()])
        return features.with_values(scores.values, scores.lengths)

    def _whole(self, waveform: Tensor) -> Tensor:
        """Logits for any length. Past 30 s they come from overlapping windows, whose edges are dropped."""
        starts = range(0, max(1, len(waveform) - 2 * _CONTEXT), _HOP)
        windows = [self._logits(waveform[start : start + _WINDOW]) for start in starts]
        stride = _WINDOW // len(windows[0])
        first, last = round(_CONTEXT / stride), round((_CONTEXT + _HOP) / stride)
        edges = [(first if start else 0, None if start == starts[-1] else last) for start in starts]
        return torch.cat([window[begin:end] for window, (begin, end) in zip(windows, edges, strict=True)])

    def _logits(self, waveform: Tensor) -> Tensor:
        if self.access < Access.GRADIENTS:
            inputs = self._extractor(waveform.detach().cpu().numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt")
            mask = inputs.get("attention_mask", torch.ones(1))  # some extractors pad even a single clip
            logits = self.network(**inputs.to(waveform.device)).logits[0]
            return logits[: math.ceil(len(logits) * int(mask.sum()) / mask.numel())]
        if self._extractor.do_normalize:
            waveform = functional.layer_norm(waveform, waveform.shape, eps=1e-7)
        return self.network(waveform[None]).logits[0]

    def decode(self, encoded: Batch) -> list[str]:
        texts = []
        for name, row in zip(encoded.ids, encoded.rows(), strict=True):
            if row.isnan().any():
                raise FloatingPointError(f"the scores of {name} are not finite")
            path = [token for token, _ in groupby(row.argmax(dim=1).tolist()) if token not in self._silent]
            text = self._tokenizer.decode(path, group_tokens=False, clean_up_tokenization_spaces=False)
            texts.append(" ".join(text.split()))
        return texts

    def loss(self, encoded: Batch, texts: Sequence[str], first_token_weight: float = 1.0) -> Tensor:
        """(batch,), minus the log probability of each text, in nats; CTC has no first token to weigh.

        Infinite, with a zero gradient, where a clip has too few frames for its text.
        """
        device = encoded.values.device
        labels = [self._tokenizer.encode(self.as_written(text), add_special_tokens=False) for text in texts]
        flat = torch.tensor([token for label in labels for token in label], dtype=torch.long)
        counts = [len(label) for label in labels]
        # A repeated token needs a blank between its two frames.
        needed = torch.tensor([len(label) + sum(a == b for a, b in pairwise(label)) for label in labels])
        flat, needed = flat.to(device, non_blocking=True), needed.to(device, non_blocking=True)
        frames = encoded.values.transpose(0, 1)
        loss = functional.ctc_loss(frames, flat, encoded.sizes, counts, self._blank, "none", zero_infinity=True)  # type: ignore[arg-type]
        return loss.masked_fill(needed > encoded.lengths, torch.inf)

    def as_written(self, text: str) -> str:
        """In the vocabulary's case, without the punctuation that it lacks."""
        if not any(map(str.islower, self._alphabet)):
            text = text.upper()
        elif not any(map(str.isupper, self._alphabet)):
            text = text.lower()
        unknown = sorted({c for c in text if c.isalnum()} - self._alphabet)
        require(
            not unknown,
            f'the recogniser cannot write {", ".join(unknown)} in "{text}". Spell the words with its own letters.',
        )
        return " ".join("".join(c if c in self._alphabet else " " for c in text.replace("’", "'")).split())
