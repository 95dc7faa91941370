"""What surrounds the work of either command: the output folder and its lock, W&B, and the Trainer."""

import importlib.metadata
import inspect
import logging
import os
import platform
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import torch
import yaml
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from asr_sr_bench.callbacks.stopping import StopTogether
from asr_sr_bench.callbacks.wandb_logger import SafeWandbLogger, configured_mode, logged_in, report_failure
from asr_sr_bench.common.files import writable, write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.redaction import hiding, masked
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.merging import dump_options
from asr_sr_bench.options.schema import CommonOptions
from asr_sr_bench.plugins.components import unknown
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.paths import CORPUS_ROOT
from asr_sr_bench.session.devices import Placement, place

_SET_BY_US = ("callbacks", "logger", "inference_mode", "use_distributed_sampler", "max_epochs", "enable_checkpointing")
_TELLTALE_OPTIONS = {"bench": {"trust_code", "judge_draws"}, "train": {"trust_code", "epochs"}}


def is_rank_zero() -> bool:
    """Whether this is the first process. The launcher's environment tells that before any Trainer starts."""
    return getattr(rank_zero_only, "rank", 0) == 0


@rank_zero_only
def say(message: str) -> None:
    """Print once, however many ranks there are."""
    print(writable(masked(message)), flush=True)


def trainer_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's `trainer.*` options with YAML's types, since Lightning's own are too loose to convert to."""
    valid = [name for name in inspect.signature(Trainer).parameters if name not in _SET_BY_US]
    for name in given.keys() - set(valid):
        require(name not in _SET_BY_US, f"trainer.{name} is set by the command itself; see --help for its options.")
        raise unknown("option", f"trainer.{name}", [f"trainer.{known}" for known in valid])

    require(
        given.get("precision") not in ("16-true", "bf16-true", "64", "64-true"),
        "trainer.precision would convert the model's weights, but verdicts need float32. Use a mixed precision.",
    )

    def typed(value: Any) -> Any:
        return [typed(item) for item in value] if isinstance(value, list) else value and yaml.safe_load(str(value))

    return {name: typed(value) for name, value in given.items()}


def placement_of(options: CommonOptions) -> Placement:
    return place(trainer_options(options.trainer))


@dataclass(frozen=True)
class Session:
    options: CommonOptions
    logger: SafeWandbLogger | None
    stop: StopTogether

    def trainer(self, callbacks: Sequence[Callback], **defaults: Any) -> Trainer:
        """A Trainer in which attacks can take gradients, and which a rank that finishes early does not time out."""
        settings: dict[str, Any] = {"default_root_dir": self.options.out, "num_sanity_val_steps": 0}
        settings |= {"enable_checkpointing": False, "enable_model_summary": False}
        settings |= defaults | trainer_options(self.options.trainer)
        placement = place(settings)
        settings["accelerator"] = placement.accelerator
        settings["strategy"] = placement.strategy(settings.get("strategy", "auto"))
        shown = [c for c in callbacks if settings.get("enable_progress_bar", True) or not isinstance(c, ProgressBar)]
        try:
            return Trainer(
                **settings,
                callbacks=[*shown, self.stop],
                logger=self.logger or False,
                inference_mode=False,
                use_distributed_sampler=False,
            )
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise UserError(f"The trainer options do not work: {error}") from None


@contextmanager
def open_session(options: CommonOptions, tags: Sequence[str] = ()) -> Iterator[Session]:
    """Hold `out` against other runs, record the options and the environment in it, and close W&B at the end.

    What it sets in the process (log levels, warning filters, signal handlers, W&B's variable) ends with it.
    """
    stop = StopTogether(options.out)
    with _quiet_lightning(), hiding(options.as_data()), ExitStack() as stack:
        Session(options, None, stop).trainer([])  # which refuses bad options before anything is written
        say(placement_of(options).described())
        if is_rank_zero():
            try:
                options.out.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(options.out / ".lock", timeout=0))
                stop.marker.unlink(missing_ok=True)
                _record(options)
            except filelock.Timeout:
                raise UserError(f"Another run is using {options.out}. Wait for it, or choose another out=.") from None
            except OSError as error:
                raise UserError(f"Cannot write to out={options.out}: {error.strerror}.") from None
        # W&B sends its own crashes to its makers, from offline runs too, and their texts may hold anything.
        if "WANDB_ERROR_REPORTING" not in os.environ:
            os.environ["WANDB_ERROR_REPORTING"] = "false"
            stack.callback(os.environ.pop, "WANDB_ERROR_REPORTING", None)
        logger = _logger(options, tags) if is_rank_zero() else None
        failed = True
        try:
            with stop.listening():
                if logger is not None:
                    logger.open()
                yield Session(options, logger, stop)
            failed = False
        except SystemExit as stopped:
            if isinstance(stopped.__context__, KeyboardInterrupt):  # Lightning turns Ctrl-C into an exit
                raise KeyboardInterrupt from None
            raise
        finally:
            if logger is not None:
                logger.close(failed)


def own_file(options: CommonOptions, name: str) -> Path:
    """Where a command keeps a file that both write: `config.yaml`, or `config.bench.yaml` in another's folder."""
    config, path, job = options.out / "config.yaml", options.out / name, options.command
    if not config.exists():
        return path
    names = re.findall(r"^(\w+):", config.read_text("utf-8", "replace"), re.MULTILINE)
    return path if _TELLTALE_OPTIONS[job] <= set(names) else path.with_suffix(f".{job}{path.suffix}")


def _record(options: CommonOptions) -> None:
    config = own_file(options, "config.yaml")
    write_text(config, dump_options(options.as_data()))
    write_text(own_file(options, "environment.yaml"), yaml.safe_dump(_environment(options), sort_keys=False))
    if config.name != "config.yaml":
        theirs = options.out / "config.yaml"
        say(f"{theirs} is not {options.command}.py's, so it is kept. These options are in {config}.")


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    with ExitStack() as stack, warnings.catch_warnings():
        for name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings(
            "ignore", message=".*(LeafSpec|Total length of .* across ranks is zero|exists and is not empty)"
        )
        yield


def _corpus(options: CommonOptions) -> Path | None:
    root = options.data.root
    return root.expanduser().resolve() if root else None


def _environment(options: CommonOptions) -> dict[str, Any]:
    corpus = _corpus(options)
    if corpus and corpus.is_file():
        corpus = corpus.parent
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "device": f"{placement_of(options).device_name} ({platform.machine()})",
        "threads": torch.get_num_threads(),
        CORPUS_ROOT: corpus and str(corpus),
        "packages": _packages(),
    }


@cache
def _packages() -> dict[str, str]:
    """Each installed package's version. It is read once, as a process keeps the code that it has imported."""
    headers = (package.metadata for package in importlib.metadata.distributions())
    return dict(sorted({header["Name"]: header["Version"] for header in headers}.items()))


def _wandb_mode(wanted: str) -> str:
    mode = configured_mode() if wanted == "auto" else wanted
    if mode in ("offline", "disabled") or logged_in():
        return mode
    if wanted == "online":
        say("W&B stays offline, because you are not logged in. Run `wandb login`.")
    return "offline"


def _logger(options: CommonOptions, tags: Sequence[str]) -> SafeWandbLogger | None:
    wanted = options.wandb
    try:
        mode = _wandb_mode(wanted.mode)
    except Exception as error:  # W&B refuses a bad setting with errors of several unrelated classes
        report_failure(error)
        return None
    if mode == "disabled":
        return None
    config, anonymiser = masked(options.as_data()), None
    if not wanted.media:
        anonymiser = Anonymiser(config, "\n".join(options.help_lines()))
        config = anonymiser.options(config)
        tags = list(filter(anonymiser.is_public, tags))
    corpus = _corpus(options)
    return SafeWandbLogger(
        options.out,
        mode,
        anonymiser,
        project=wanted.project,
        entity=wanted.entity,
        name=masked(wanted.name) or _name_of(options.out, options.command, wanted.media),
        group=masked(wanted.group) or (corpus and _name_of(corpus, "corpus", wanted.media)),
        job_type=options.command,
        tags=list(dict.fromkeys(tag[:64] for tag in [options.command, *tags, *wanted.tags])),
        config=config,
    )


def _name_of(path: Path, kind: str, public: bool) -> str:
    """A name that is the same for every run on `path`. Unless that is `public`, the name does not tell what it is."""
    return path.resolve().name if public else f"{kind}-{digest(str(path.resolve()))[:6]}"
