"""Weights & Biases, arranged so that it never prompts and its failure never costs a result."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.masking import masked


def configured_mode() -> str:
    """The mode that `wandb offline`, `wandb disabled` or WANDB_MODE has set; "online" if none has."""
    from wandb.sdk import wandb_setup

    # W&B reads its settings once a process, and they may have changed since.
    settings = wandb_setup.singleton().settings.model_copy(update={"silent": True})
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    return {"dryrun": "offline", "run": "online"}.get(settings.mode, settings.mode)


def logged_in() -> bool:
    """Whether W&B has a key for its host. Unlike `wandb.login`, this contacts no host and writes no file."""
    from wandb.errors import AuthenticationError
    from wandb.sdk import wandb_setup
    from wandb.sdk.lib.wbauth import authenticate_session

    host = wandb_setup.singleton().settings.base_url
    try:
        return authenticate_session(host=host, source="asr-sr-bench", prompt=False, update_session=False) is not None
    except AuthenticationError as error:
        print(f"W&B cannot use its key: {masked(str(error))}", file=sys.stderr)
        return False


def report_failure(error: Exception) -> None:
    print(f"W&B failed, so the run goes on without it: {masked(str(error))}", file=sys.stderr)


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
                report_failure(error)
            self.broken = True

    @property
    def experiment(self) -> Any:
        if self.broken:
            return None
        if self._experiment is not None:
            return self._experiment
        with self.guard(), patch.object(sys, "argv", masked(sys.argv)):  # a new run records the command line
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
                logs = Path(self._experiment.dir).parent / "logs"
                self._experiment.finish(exit_code=int(failed))
                (logs / "debug-core.log").unlink(missing_ok=True)  # a link into the user's home, dead in a copy
