"""Giving freed memory back to the system."""

import ctypes
import platform
import time
from typing import Any

from pytorch_lightning import Callback

_SECONDS_BETWEEN = 15.0


class ReturnMemory(Callback):
    """glibc keeps freed blocks, and batches of growing length never fit them, so a long run would grow and grow."""

    def __init__(self) -> None:
        self._trim = ctypes.CDLL(None).malloc_trim if platform.libc_ver()[0] == "glibc" else None
        self._last = time.monotonic()

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        """Only now and then, since the next pass has to fault the pages in again."""
        if self._trim and time.monotonic() - self._last >= _SECONDS_BETWEEN:
            self._trim(0)
            self._last = time.monotonic()
