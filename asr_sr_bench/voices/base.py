"""What a voice has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor


class Voice(ABC):
    """A text-to-speech engine. Raise `version` when the same parameters start to give other audio."""

    version: ClassVar[int] = 1

    @abstractmethod
    def speak(self, text: str) -> Tensor:
        """(samples,), mono, 16 kHz and exact in 16 bits. The same text gives the same audio."""

    def fingerprint(self) -> str:
        """A digest that changes whenever the voice's weights do."""
        return ""


@dataclass(frozen=True)
class Latent:
    """One sentence inside a voice, with its style, durations, pitch, energy and random draws frozen.

    Attributes:
        tokens: the p symbols that are spoken: phonemes, stress marks, spaces, punctuation and the voice's own marks.
        embedding: (rows, width), the text encoder's output.
        owners: (rows,), the index in `tokens` of each row. A token may own several.
        decode: from any (rows, width) to (samples,) as `speak` gives them, always of the same length.
        decode_with_gradients: nearly the same on tensors, unrounded, if the voice `has_gradients`.
    """

    tokens: tuple[str, ...]
    embedding: np.ndarray
    owners: np.ndarray
    decode: Callable[[np.ndarray], Tensor]
    decode_with_gradients: Callable[[Tensor], Tensor] | None = None


class LatentVoice(Voice):
    """A voice whose text embedding can be replaced, which is what GATAS needs."""

    has_gradients: ClassVar[bool] = False

    @abstractmethod
    def phonemes(self, text: str) -> str:
        """The symbols that it would speak, with words parted by spaces and punctuation kept."""

    @abstractmethod
    def encode(self, text: str) -> Latent:
        """The sentence inside the voice. Raises `UserError` for a text that it cannot speak."""

    def speak(self, text: str) -> Tensor:
        latent = self.encode(text)
        return latent.decode(latent.embedding)
