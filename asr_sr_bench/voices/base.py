"""What a voice has to provide."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor


class Voice(ABC):
    """Attributes:
    version: raise it when the same parameters start to give other audio.
    """

    version: ClassVar[int] = 1

    @abstractmethod
    def speak(self, text: str) -> Tensor:
        """(samples,), mono, 16 kHz and exact in 16 bits. The same text gives the same audio."""

    def fingerprint(self) -> str:
        """Changes whenever its weights do."""
        return ""
