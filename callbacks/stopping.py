"""Stopping on SIGTERM or Ctrl-C, with every rank's batch in hand finished."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import distributed

_POLL_SECONDS = 0.01


class StopTogether(Callback):
    """Raises `SIGTERMException` on all ranks once any of them is signalled, and ends each test with their meeting.

    Lightning's own handler talks to the other ranks from inside the signal, which fails unless they do so at the same
    moment. Ranks that test never talk between batches, so here the news travels as a file in `out`.
    """

    def __init__(self, out: Path) -> None:
        self.marker = out / ".stop"
        self._signalled = False
        self._in_trainer = False
        self._several_ranks = False
        self._children: list[Popen[bytes]] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take over both signals, unless they are ignored or this thread cannot receive them."""
        with ExitStack() as stack:
            for number in (signal.SIGTERM, signal.SIGINT):
                if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            try:
                yield
            except RuntimeError as error:
                if not self._requested():
                    raise
                self._disown_children()
                raise SIGTERMException from error  # a rank has left, and its connections with it

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer._signal_connector._sigterm_notifier_fn = self._on_signal  # type: ignore[method-assign,assignment]
        self._in_trainer, self._several_ranks = True, trainer.world_size > 1
        self._children = self._children or getattr(trainer.strategy.launcher, "procs", [])

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.strategy.reduce_boolean_decision(self._signalled, all=False):
            self._stop()

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        if self._signalled and not self._several_ranks:
            self._stop()

    def on_test_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._requested():
            self._meet(trainer)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._meet(trainer)
        self._in_trainer = False

    def _on_signal(self, number: int, frame: Any) -> None:
        at_once = number == signal.SIGINT and (self._signalled or not self._several_ranks)
        self._signalled = True
        if self._several_ranks:
            with suppress(OSError):  # on a full disk, the others hear of it when they have finished
                self.marker.touch()
        if at_once:
            raise KeyboardInterrupt
        if not self._in_trainer:
            self._disown_children()
            raise SIGTERMException

    def _requested(self) -> bool:
        return self._signalled or (self._several_ranks and self.marker.exists())

    def _meet(self, trainer: Trainer) -> None:
        """Wait for the other ranks, and stop if any was asked to. A blocking wait would hold signals back."""
        requests = torch.tensor(int(self._requested()), device=trainer.strategy.root_device)
        if self._several_ranks:
            meeting = distributed.all_reduce(requests, async_op=True)
            while not meeting.is_completed():
                time.sleep(_POLL_SECONDS)
            meeting.wait()
        if requests.item():
            self._stop()

    def _stop(self) -> None:
        self._signalled = True
        self._disown_children()
        self.marker.unlink(missing_ok=True)
        raise SIGTERMException

    def _disown_children(self) -> None:
        """Lightning watches this list, and would kill this process for a child's status of 130."""
        self._children.clear()
