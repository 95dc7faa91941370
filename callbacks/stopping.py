"""Stopping on SIGTERM or Ctrl-C within seconds, on every rank. A batch that ends by then is kept."""

import math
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

_GRACE_SECONDS = 3.0  # for the batch in hand to end
_WATCH_SECONDS = 0.1
_POLL_SECONDS = 0.01


class StopTogether(Callback):
    """Raises `SIGTERMException` on all ranks once any of them is signalled, and ends each test with their meeting.

    Lightning's own handler talks to the other ranks from inside the signal, which fails unless they do so at the same
    moment. Ranks that test never talk between batches, so here the news travels as a file in `out`.

    A batch that outlasts the grace is abandoned. The exception then comes from a signal handler, so it ends any loop
    or wait, and no attack, model or generator has to look out for it.
    """

    def __init__(self, out: Path) -> None:
        self.marker = out / ".stop"
        self._signalled = False
        self._deadline = math.inf
        self._in_trainer = False
        self._in_batch = False
        self._abandoned = False
        self._several_ranks = False
        self._children: list[Popen[bytes]] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take over both signals, unless they are ignored or this thread cannot receive them."""
        with ExitStack() as stack:
            for number in (signal.SIGTERM, signal.SIGINT):
                if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            if signal.getsignal(signal.SIGTERM) == self._on_signal:
                finished = threading.Event()
                watcher = threading.Thread(target=self._watch, args=(finished,), daemon=True)
                watcher.start()
                stack.callback(watcher.join)
                stack.callback(finished.set)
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

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self._in_batch = True

    on_validation_batch_start = on_test_batch_start = on_train_batch_start

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._in_batch = False
        if trainer.strategy.reduce_boolean_decision(self._signalled, all=False):
            self._stop()

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        self._in_batch = False
        if self._signalled and not self._several_ranks:
            self._stop()

    def on_test_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._in_batch = False
        if self._requested():
            self.meet(trainer)

    def on_exception(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._in_batch = False
        if self._abandoned and trainer.testing:  # the other ranks are waiting, or soon will be
            self._any_requested(trainer)
            self.marker.unlink(missing_ok=True)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.meet(trainer)
        self._in_trainer = False

    def meet(self, trainer: Trainer) -> None:
        """Wait for the other ranks, and stop if any was asked to."""
        if self._any_requested(trainer):
            self._stop()

    def _watch(self, finished: threading.Event) -> None:
        """In a thread: pass another rank's news on to the main thread, and wake that when the grace is over."""
        while not finished.wait(_WATCH_SECONDS):
            is_news = self._requested() and not self._signalled
            if is_news or self._overdue():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _on_signal(self, number: int, frame: Any) -> None:
        at_once = number == signal.SIGINT and (self._signalled or not self._several_ranks)
        self._signalled = True
        self._deadline = min(self._deadline, time.monotonic() + _GRACE_SECONDS)
        if self._several_ranks:
            with suppress(OSError):  # on a full disk, the others hear of it when they have finished
                self.marker.touch()
        self._disown_children()
        if at_once:
            self._in_batch = False
            raise KeyboardInterrupt
        if self._overdue():
            self._in_batch, self._abandoned = False, True  # nothing interrupts what the batch saves on its way out
            raise SIGTERMException
        if not self._in_trainer:
            raise SIGTERMException

    def _overdue(self) -> bool:
        return self._in_batch and time.monotonic() >= self._deadline

    def _requested(self) -> bool:
        return self._signalled or (self._several_ranks and self.marker.exists())

    def _any_requested(self, trainer: Trainer) -> bool:
        """Whether any rank was asked to stop, once all have come. A blocking wait would hold signals back."""
        requests = torch.tensor(int(self._requested()), device=trainer.strategy.root_device)
        if self._several_ranks:
            meeting = distributed.all_reduce(requests, async_op=True)
            while not meeting.is_completed():
                time.sleep(_POLL_SECONDS)
            meeting.wait()
        return bool(requests.item())

    def _stop(self) -> None:
        self._signalled = True
        self._disown_children()
        self.marker.unlink(missing_ok=True)
        raise SIGTERMException

    def _disown_children(self) -> None:
        """Lightning watches this list, and would kill this process for a child's status of 130."""
        self._children.clear()
