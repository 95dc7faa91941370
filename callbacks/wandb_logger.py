"""Weights & Biases, arranged so that it never prompts and its failure never costs a result."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only


def logged_in() -> bool:
    """Whether W&B would find a key without asking for one."""
    from requests.utils import get_netrc_auth

    host = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    return bool(os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE") or get_netrc_auth(host))


class SafeWandbLogger(WandbLogger):
    """After the first error it says so once and logs nothing more."""

    broken = False

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Lightning always passes this retired setting, and W&B warns about it even when it is None.
        if self._wandb_init.get("anonymous") is None:
            self._wandb_init.pop("anonymous", None)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.broken:
                print(f"W&B failed, so the run goes on without it: {error}", file=sys.stderr)
            self.broken = True

    @property
    def experiment(self) -> Any:
        if not self.broken:
            with self.guard():
                return super().experiment
        return None

    @rank_zero_only
    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        if not self.broken:
            with self.guard():
                super().log_hyperparams(params)

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if not self.broken:
            with self.guard():
                super().log_metrics(metrics, step)

    @rank_zero_only
    def close(self, failed: bool = False) -> None:
        """End the W&B run. One command may use the logger in several Trainer calls, so none of those does."""
        if self._experiment is not None:
            with self.guard():
                self._experiment.finish(exit_code=int(failed))
