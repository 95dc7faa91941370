"""Failure estimators: from the texts tested so far, which of the next ones will fail?"""

import math
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch

from asr_sr_bench.asdf.cases import Case, Text, Verdict
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.models.formats.hub import pretrained, pretrained_model


@runtime_checkable
class Estimator(Protocol):
    def fit(self, texts: list[str], labels: list[int]) -> Any:
        """Labels are 0 (indeterminable), 1 (failed) and 2 (successful). Each call gives all texts so far."""

    def predict(self, texts: list[str]) -> Sequence[float]:
        """Each text's probability of failing."""


class TfidfEstimator:
    """Logistic regression on character n-grams, fitted anew each time. It needs no download."""

    _pipeline: Any = None

    def fit(self, texts: list[str], labels: list[int]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        self._pipeline = None
        if Case.FAILED in labels and len(set(labels)) > 1:
            features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
            self._pipeline = make_pipeline(features, LogisticRegression(max_iter=1000)).fit(texts, labels)

    def predict(self, texts: list[str]) -> list[float]:
        """All zero until it has seen both a failed text and another."""
        if self._pipeline is None:
            return [0.0] * len(texts)
        return self._pipeline.predict_proba(texts)[:, list(self._pipeline.classes_).index(Case.FAILED)].tolist()


class TransformerEstimator:
    """CrossASR++'s estimator: a pretrained encoder, such as facebook/bart-base, with a new three-way head.

    Each `fit` trains it one epoch further. On a GPU, its order of the texts may differ between runs.
    """

    _BATCH, _RATE, _DECAY, _TOKENS = 8, 5e-5, 0.01, 128

    def __init__(self, source: str, seed: int = 0, device: torch.device | str = "cpu") -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self._seed, self._epochs = seed, 0
        self._device = torch.device(device)
        self._tokenizer = pretrained(AutoTokenizer, source)
        require(self._tokenizer.pad_token, f'"{source}" has no padding token. Give an encoder such as BART or BERT.')
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(seed, "estimator"))
            head = {"num_labels": len(Case), "ignore_mismatched_sizes": True}
            self._network = pretrained_model(AutoModelForSequenceClassification, source, **head)

    def fit(self, texts: list[str], labels: list[int]) -> None:
        network = self._network.to(self._device).train()
        steps = math.ceil(len(texts) / self._BATCH)
        optimizer = torch.optim.AdamW(network.parameters(), lr=self._RATE, weight_decay=self._DECAY)
        decay = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=1.0, end_factor=0.0, total_iters=steps)
        self._epochs += 1
        gpus = [self._device] if self._device.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.enable_grad():  # dropout draws from the global generators
            torch.manual_seed(derive_seed(self._seed, "estimator", self._epochs))
            for rows in torch.randperm(len(texts)).split(self._BATCH):
                logits = self._logits([texts[row] for row in rows.tolist()])
                torch.nn.functional.cross_entropy(logits, torch.tensor(labels)[rows].to(self._device)).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
                decay.step()
                optimizer.zero_grad()

    def predict(self, texts: list[str]) -> list[float]:
        self._network.to(self._device).eval()
        with torch.no_grad():
            logits = [self._logits(texts[start : start + self._BATCH]) for start in range(0, len(texts), self._BATCH)]
        return torch.cat(logits).softmax(dim=1)[:, Case.FAILED.value].tolist()

    def _logits(self, texts: list[str]) -> torch.Tensor:
        tokens = self._tokenizer(texts, padding=True, truncation=True, max_length=self._TOKENS, return_tensors="pt")
        return self._network(**tokens.to(self._device)).logits


def build_estimator(name: str, seed: int, device: torch.device | str = "cpu") -> Estimator:
    """`tfidf`, a "module:Class" that takes no arguments, or a name on Hugging Face or a folder."""
    if name == "tfidf":
        return TfidfEstimator()
    if ":" not in name or Path(name).is_dir():
        return TransformerEstimator(name, seed, device)
    try:
        estimator = pkgutil.resolve_name(name)()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f"Cannot build asdf.estimator={name}: {error}.") from error
    require(isinstance(estimator, Estimator), f"asdf.estimator={name} needs fit(texts, labels) and predict(texts).")
    return estimator


def rank(estimator: Estimator, history: Sequence[Verdict], batch: Sequence[Text]) -> list[Text]:
    """The batch, likeliest failure first; ties keep their order. Untested texts teach nothing."""
    known = [(normalise(verdict.text.text), int(verdict.label)) for verdict in history if verdict.label is not None]
    if not known:
        return list(batch)
    estimator.fit([text for text, _ in known], [label for _, label in known])
    scores = torch.tensor(list(estimator.predict([normalise(text.text) for text in batch])), dtype=torch.float64)
    require(
        scores.shape == (len(batch),) and scores.isfinite().all(),
        f"The estimator's predict gave values of shape {tuple(scores.shape)} for {len(batch)} texts. It must give one "
        "finite number a text.",
    )
    return [batch[place] for place in scores.argsort(descending=True, stable=True).tolist()]
