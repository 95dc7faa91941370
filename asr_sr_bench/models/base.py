"""What a speaker model or a speech recogniser has to provide."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import frozen
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import NoAnswer

LabelledBatches = Callable[[], Iterable[tuple[Batch, Tensor]]]
"""Each call starts a pass over whole training utterances, with each row's index into the model's speakers."""

Margins = Callable[[Tensor], dict[str, Tensor]]
"""From (samples,) to the log-odds, with gradients, that each content word is heard right. The keys are lemmas."""

Drift = Callable[[Tensor], Tensor]
"""From one clip's imitated (frames, features) to how far they are from the teacher's."""

CleanFeatures = Callable[[Sequence[str]], Batch]
"""From the ids of some utterances under attack to the last stage's output for their clean audio."""


class Access(IntEnum):
    """How much of a system can be seen. Each level includes those below it."""

    DECISIONS = 0
    SCORES = 1
    GRADIENTS = 2


class Model(nn.Module, ABC):
    """Feature stages followed by a head. An utterance's output must not depend on its batch-mates or padding.

    Attributes:
        stages: layers from `Batch` to `Batch`, in order; a defense can sit behind each. Feature compression knows
            the names "original", "delta", "cmvn" and "final". Empty for a model that works on the waveform.
        randomized: whether the first stage draws random numbers (from the batch's streams), as dither does.
        min_samples: the shortest audio that the model takes.
        external: whether it answers from outside this process, so that only a probe can tell that it has changed.
        hears: whether its answers come from the audio that it is given. Stored ones cannot be attacked or defended.
        has_approximation: whether `approximation` may differ from `encode`.
        has_distributions: whether it has `distributions`.
        hardening: the options that suit it under `preset=harden`, where the usual defaults do not.
        version: change it when the same weights and parameters start to give other outputs. A model whose weights
            are out of sight has its finished results reused only if it sets one.
        loss_version: raise it too when the loss that attacks follow changes, so that a gate refuses older baselines.
    """

    access: Access = Access.GRADIENTS
    randomized: bool = False
    min_samples: int = SAMPLE_RATE // 10
    external: ClassVar[bool] = False
    hears: ClassVar[bool] = True
    has_approximation: ClassVar[bool] = False
    hardening: ClassVar[Mapping[str, Any]] = {}
    has_distributions: ClassVar[bool] = False
    version: int | str = 1
    loss_version: ClassVar[int] = 1

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleDict()

    def features(self, audio: Batch) -> Batch:
        """Run every stage, with no defense."""
        for stage in self.stages.values():
            audio = stage(audio)
        return audio

    @abstractmethod
    def encode(self, features: Batch) -> Batch:
        """From the last stage's output to whatever the task reads."""

    def approximation(self, clean: CleanFeatures) -> Callable[[Batch], Batch]:
        """A cheaper way to nearly the output of `encode`, for one search. Only losses and gradients come from it."""
        return self.encode

    def distributions(self, encoded: Batch) -> list[Tensor]:
        """For each row of `encode`'s output, (steps, classes): the log probabilities behind its answer."""
        raise NotImplementedError(f"{type(self).__name__} gives no probabilities")

    def imitated(self, features: Batch) -> Batch:
        """What hardening holds to the teacher's, frame by frame. Only the weights that it depends on are trained."""
        return self.encode(features)

    def drift_from(self, wanted: Tensor) -> Drift:
        """For the teacher's output on one clip. By default, the squared distance over the frames that both have."""

        def drift(output: Tensor) -> Tensor:
            shared = wanted[: len(output)]
            return (output[: len(shared)] - shared).square().sum() / shared.square().sum().clamp_min(1e-12)

        return drift

    def spared_by_hardening(self) -> Sequence[nn.Module]:
        """Layers that stay as they are, although the imitated output depends on them."""
        return ()

    def rows_per_pass(self, samples: int) -> int:
        """How many clips of this length to run at once on a CPU, gradients included. A GPU takes 16 times as many."""
        return max(1, 64 * SAMPLE_RATE // samples)

    def fingerprint(self) -> str:
        """Changes whenever the weights do. A model with state outside its `state_dict` overrides this."""
        return fingerprint(self)


class SpeakerModel(Model):
    """Maps an utterance to an embedding. Only `embed` is required; scoring is by cosine unless overridden.

    Attributes:
        speakers: those it was trained on, in the order of its logits.
        classifier: from embeddings to logits over `speakers`. A model that has one is trained by gradient descent
            and can do `csi_ne`.
        needs_enrollment: whether it is meant for speakers it never trained on, so that training sets some aside.
    """

    needs_enrollment: ClassVar[bool] = False
    has_distributions = True

    def __init__(self, speakers: Sequence[str] = ()) -> None:
        super().__init__()
        self.speakers = tuple(speakers)
        self.classifier: nn.Module | None = None

    @abstractmethod
    def embed(self, features: Batch) -> Tensor:
        """(batch, dimensions), from the last stage's output."""

    def encode(self, features: Batch) -> Batch:
        return Batch(self.embed(features)[:, None], torch.ones_like(features.lengths), features.ids, features.seeds)

    def distributions(self, encoded: Batch) -> list[Tensor]:
        """Over its speakers. Without a classifier, the shares that the dimensions have of the embedding's energy."""
        if self.classifier is None:
            logits = encoded.values.square().clamp_min(1e-20).log()
        else:
            logits = self.classifier(encoded.values.flatten(0, 1)).unflatten(0, encoded.values.shape[:2])
        return list(logits.log_softmax(dim=2))

    def enroll(self, embeddings: Tensor) -> Tensor:
        """One speaker's template (any length), from (utterances, dimensions)."""
        return embeddings.mean(dim=0)

    def compare(self, embeddings: Tensor, templates: Tensor) -> Tensor:
        """(batch, speakers) scores of embeddings against stacked templates; higher is more alike."""
        return functional.normalize(embeddings, dim=1) @ functional.normalize(templates, dim=1).T

    def fit(self, batches: LabelledBatches, progress: Callable[[str, float], None]) -> None:
        """Estimate whatever gradient descent does not, such as a PLDA back end. Runs once, after any epochs.

        `progress(name, value)` adds a point to a training curve.
        """


class Recogniser(Model):
    """Maps an utterance to text. Only `decode` is required; with `loss` and more `access`, gradient attacks apply.

    Attributes:
        max_loss_samples: the longest audio that `loss` takes, if there is a limit.
        window_samples: the most audio that it hears at once. A long recording is cut at pauses into pieces of at most
            this size. Without one, the model gets the recording whole.
        decoding: in words, the options that decide what it writes for silence.
        has_word_margins: whether `word_margins` can give any.
        times_itself: whether its decisions carry their own `seconds`, or none if it has no speed to tell. Otherwise a
            clock runs while it decides.
    """

    access = Access.DECISIONS
    max_loss_samples: int | None = None
    window_samples: int | None = None
    decoding: str = ""
    has_word_margins: ClassVar[bool] = False
    times_itself: ClassVar[bool] = False

    def encode(self, features: Batch) -> Batch:
        """The part of the work that `decode` and `loss` share."""
        return features

    @abstractmethod
    def decode(self, encoded: Batch) -> list[str]:
        """One transcript a row. Raises `RecogniserError` when there is no answer to be had."""

    def decide(self, encoded: Batch) -> list[Decision]:
        """The transcripts of `decode`, with whatever else the model knows of them."""
        return list(map(Decision, self.decode(encoded)))

    def loss(self, encoded: Batch, texts: Sequence[str], first_token_weight: float = 1.0) -> Tensor:
        """(batch,), the model's own training loss for hearing `texts`."""
        raise NotImplementedError(f"{type(self).__name__} gives text only")

    def silence_loss(self, encoded: Batch) -> Tensor:
        """(batch,), for writing no word."""
        return self.loss(encoded, [""] * len(encoded))

    def sketcher(self, reference: Tensor) -> Callable[[Tensor], str] | None:
        """A much cheaper way to nearly the same transcripts for variants of one (samples,) clip, if it has one."""
        return None

    def word_margins(self, reference: Tensor, transcript: str, words: Collection[str]) -> Margins | None:
        """For variants of one (samples,) clip, and those of `words` that its `transcript` spells, if there are any."""
        return None

    def forget_drafts(self) -> None:
        """Drop whatever it keeps of earlier clips to answer sooner, so that the next one can be timed."""

    def as_written(self, text: str) -> str:
        """`text` in the case and punctuation that the model itself would give it."""
        return text

    def freeze_fixed_parts(self) -> None:
        """Before fine-tuning, take from the gradients whatever is not to be trained or never gets one."""

    def transcribe(self, audio: Batch) -> list[str]:
        """Transcripts with no defense."""
        with frozen(self), torch.no_grad():
            return self.decode(self.encode(self.features(audio)))


NOT_SENT = "not sent"
"""Starts the error of a clip that a server was never asked about. A run with such errors was cut short."""


class RecogniserError(NoAnswer, RuntimeError):
    """A recogniser crashed, hung or gave no answer. That is never counted as a mishearing."""


def fingerprint(module: nn.Module) -> str:
    """A digest of the names and values in a `state_dict`."""
    state = hashlib.blake2b(digest_size=8)
    for name, tensor in module.state_dict().items():
        state.update(name.encode())
        if isinstance(tensor, Tensor):
            plain = tensor.dequantize() if tensor.is_quantized else tensor.detach()
            state.update(plain.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return state.hexdigest()


class TokenRecogniser(Recogniser):
    """A recogniser whose one search gives each text with all else that is known of it, such as its times."""

    def decode(self, encoded: Batch) -> list[str]:
        return [decision.answer for decision in self._decisions(encoded)]

    def decide(self, encoded: Batch) -> list[Decision]:
        if type(self).decode is not TokenRecogniser.decode:  # a subclass's own transcripts are the ones to judge
            return super().decide(encoded)
        return self._decisions(encoded)

    @abstractmethod
    def _decisions(self, encoded: Batch) -> list[Decision]:
        """The search, with one decision a row."""
