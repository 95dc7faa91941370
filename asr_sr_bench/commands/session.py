"""What surrounds the work of either command: the output folder and its lock, W&B, and the Trainer."""

import importlib.metadata
import inspect
import logging
import os
import platform
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import filelock
import torch
import yaml
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from asr_sr_bench.callbacks.wandb_logger import SafeWandbLogger, logged_in
from asr_sr_bench.commands.config import dump_options
from asr_sr_bench.commands.options import CommonOptions
from asr_sr_bench.components import unknown
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.files import write_text

_WAIT_FOR_OTHER_RANKS = timedelta(days=30)
_SET_BY_US = ("callbacks", "logger", "inference_mode", "use_distributed_sampler", "max_epochs", "enable_checkpointing")


def is_rank_zero() -> bool:
    """Known before any Trainer starts, from what the launcher put in the environment."""
    return getattr(rank_zero_only, "rank", 0) == 0


@rank_zero_only
def say(message: str) -> None:
    """Print once, however many ranks there are."""
    print(message, flush=True)


def trainer_options(options: CommonOptions) -> dict[str, Any]:
    """The user's `trainer.*` options with YAML's types, since Lightning's own are too loose to convert to."""
    valid = [name for name in inspect.signature(Trainer).parameters if name not in _SET_BY_US]
    for name in options.trainer.keys() - set(valid):
        require(name not in _SET_BY_US, f"trainer.{name} is set by the command itself; see --help for its options.")
        raise unknown("option", f"trainer.{name}", [f"trainer.{known}" for known in valid])

    require(
        options.trainer.get("precision") not in ("16-true", "bf16-true", "64", "64-true"),
        "trainer.precision would convert the model's weights, but verdicts need float32. Use a mixed precision.",
    )

    def typed(value: Any) -> Any:
        return [typed(item) for item in value] if isinstance(value, list) else value and yaml.safe_load(str(value))

    return {name: typed(value) for name, value in options.trainer.items()}


@dataclass(frozen=True)
class Session:
    options: CommonOptions
    logger: SafeWandbLogger | None

    def trainer(self, callbacks: Sequence[Callback], **defaults: Any) -> Trainer:
        """A Trainer in which attacks can take gradients, and which a rank that finishes early does not time out."""
        settings: dict[str, Any] = {
            "enable_checkpointing": False,
            "enable_model_summary": False,
            "num_sanity_val_steps": 0,
        }
        settings |= {"default_root_dir": self.options.out} | defaults | trainer_options(self.options)
        several = settings["devices"] != 1 or settings.get("num_nodes", 1) != 1
        if several and settings.get("strategy", "auto") in ("auto", "ddp"):
            settings["strategy"] = DDPStrategy(timeout=_WAIT_FOR_OTHER_RANKS)
        if settings["accelerator"] == "auto" and not torch.cuda.is_available():
            settings["accelerator"] = "cpu"  # rather than Apple's MPS, which lacks the float64 that scores use
        try:
            return Trainer(
                **settings,
                callbacks=[
                    c for c in callbacks if settings.get("enable_progress_bar", True) or not isinstance(c, ProgressBar)
                ],
                logger=self.logger or False,
                inference_mode=False,
                use_distributed_sampler=False,
            )
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise UserError(f"The trainer options do not work: {error}") from None


@contextmanager
def open_session(options: CommonOptions, job: str, tags: Sequence[str] = ()) -> Iterator[Session]:
    """Hold `out` against other runs, record the options and the environment in it, and close W&B at the end."""
    for name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings(
        "ignore", message=".*(LeafSpec|Total length of .* across ranks is zero|exists and is not empty)"
    )
    torch.backends.cudnn.allow_tf32 = job == "train"  # a GPU's verdicts are in true float32 too
    Session(options, None).trainer([])  # refuses bad trainer options before anything is written
    with ExitStack() as stack:
        if is_rank_zero():
            try:
                options.out.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(options.out / ".lock", timeout=0))
                write_text(options.out / "config.yaml", dump_options(options))
            except filelock.Timeout:
                raise UserError(f"Another run is using {options.out}. Wait for it, or choose another out=.") from None
            except OSError as error:
                raise UserError(f"Cannot write to out={options.out}: {error.strerror}.") from None
            write_text(options.out / "environment.yaml", yaml.safe_dump(_environment(), sort_keys=False))
        logger, failed = _logger(options, job, tags), True
        try:
            yield Session(options, logger)
            failed = False
        finally:
            if logger is not None:
                logger.close(failed)


def _environment() -> dict[str, Any]:
    packages = {package.name: package.version for package in importlib.metadata.distributions()}
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else f"CPU ({platform.machine()})",
        "threads": torch.get_num_threads(),
        "packages": dict(sorted(packages.items())),
    }


def _logger(options: CommonOptions, job: str, tags: Sequence[str]) -> SafeWandbLogger | None:
    wanted = options.wandb
    mode = os.environ.get("WANDB_MODE", "online") if wanted.mode == "auto" else wanted.mode
    if mode == "disabled":
        return None
    if mode == "online" and not logged_in():
        mode = "offline"
        if wanted.mode == "online":
            say("W&B stays offline, because you are not logged in. Run `wandb login`.")
    return SafeWandbLogger(
        save_dir=options.out,
        project=wanted.project,
        entity=wanted.entity,
        name=wanted.name or options.out.resolve().name,
        group=wanted.group or (options.data.root.resolve().name if options.data.root else None),
        job_type=job,
        tags=list(dict.fromkeys(tag[:64] for tag in [job, *tags, *wanted.tags])),
        mode=mode,
        config=options.model_dump(mode="json"),
        settings={"silent": mode == "offline", "console": "off"},
    )
