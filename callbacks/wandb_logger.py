"""Weights & Biases, in a run of our own that never prompts and whose failure never costs a result."""

import netrc
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from pytorch_lightning.loggers import Logger

from asr_sr_bench.common.redaction import masked
from asr_sr_bench.results.anonymous import Anonymiser

_STEP = "trainer/global_step"
_SHORTEST_KEY = 40
# W&B would otherwise record the command line, the host, the user, the working folder, the code and the terminal.
_NOTHING_OF_THE_MACHINE = {
    "console": "off",
    "host": "",
    "disable_git": True,
    "save_code": False,
    "label_disable": True,
    "sagemaker_disable": True,
    "symlink": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
}
# Settings that describe the user's own run, and which `wandb.init` would take from the process.
_NO_OTHER_RUN = {
    **dict.fromkeys(("run_id", "run_name", "run_group", "run_notes", "resume", "resume_from", "fork_from")),
    **dict.fromkeys(("sweep_id", "config_paths", "git_remote_url", "git_commit")),
    "launch": False,
}


def configured_mode() -> str:
    """The mode that `wandb offline`, `wandb disabled`, WANDB_MODE or the user's open run has; otherwise "online"."""
    import wandb

    # W&B reads its settings once a process, and they may have changed since.
    settings = wandb.setup().settings.model_copy(update={"silent": True})
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    mode = settings.mode
    if wandb.run is not None and mode in ("online", "run", "shared"):
        mode = wandb.run.settings.mode
    return {"dryrun": "offline", "run": "online", "shared": "online"}.get(mode, mode)


def logged_in() -> bool:
    """Whether there is a key for W&B's host. Unlike `wandb.login`, this contacts no host and writes no file."""
    import wandb

    settings = wandb.setup().settings
    key = os.environ.get("WANDB_API_KEY") or settings.api_key or _saved_key(urlsplit(settings.base_url).netloc)
    if 0 < len(key) < _SHORTEST_KEY:
        print("W&B cannot use its key, which is too short. Run `wandb login --relogin`.", file=sys.stderr)
    return len(key) >= _SHORTEST_KEY or bool(settings.identity_token_file)


def _saved_key(host: str) -> str:
    """The key that `wandb login` has saved for `host`, or an empty text."""
    for name in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(Path(name).expanduser()).authenticators(host):
                return entry[2]
    return ""


def report_failure(error: Exception) -> None:
    print(f"W&B failed, so the run goes on without it: {masked(str(error))}", file=sys.stderr)


class SafeWandbLogger(Logger):
    """A W&B run beside any that the user has open. After the first error it says so once and logs nothing more.

    Args:
        anonymiser: what results must pass through before they are logged. None lets audio and all text through.
        arguments: of `wandb.init`.
    """

    def __init__(self, out: Path, mode: str, anonymiser: Anonymiser | None, **arguments: Any) -> None:
        super().__init__()
        self.anonymiser, self.broken = anonymiser, False
        self._out, self._arguments = out, {"mode": mode, **arguments}
        self._run: Any = None

    @property
    def name(self) -> str:
        return "wandb"

    @property
    def version(self) -> str:
        return ""

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.broken:
                report_failure(error)
            self.broken = True

    def open(self) -> None:
        """Start the W&B run. One command may use it in several Trainer calls, so none of those starts or ends it."""
        with self.guard():
            import wandb

            is_offline = self._arguments["mode"] == "offline"
            settings = wandb.Settings(**_NOTHING_OF_THE_MACHINE, silent=is_offline, use_dot_wandb=False)
            with _apart_from_the_users_run():
                self._run = wandb.init(
                    dir=self._out.resolve(), reinit="create_new", settings=settings, **self._arguments
                )
            self._run.define_metric(_STEP)
            self._run.define_metric("*", step_metric=_STEP, step_sync=True)
        self._remove_debug_logs()  # at once, since a run that is killed never closes

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The options are logged at the start, and a module's own may hold anything."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self.broken:
            return
        with self.guard():
            import wandb

            for name, value in metrics.items():
                # Left unbound, a table also becomes an artifact, which the run's log names by its full local path.
                if isinstance(value, wandb.Table):
                    value.bind_to_run(self._run, name, "table")
            self._run.log(dict(metrics) if step is None else {**metrics, _STEP: step})

    def close(self, failed: bool = False) -> None:
        if self._run is not None:
            with self.guard():
                self._run.finish(exit_code=int(failed))
        self._remove_debug_logs()

    def _remove_debug_logs(self) -> None:
        """Delete W&B's own logs, which are full of local paths."""
        if self.anonymiser and self._run is not None:
            shutil.rmtree(Path(self._run.dir).parent / "logs", ignore_errors=True)
        elif self._run is not None:  # a link into the user's home, dead in a copy
            (Path(self._run.dir).parent / "logs" / "debug-core.log").unlink(missing_ok=True)


@contextmanager
def _apart_from_the_users_run() -> Iterator[None]:
    """Inside, a new run takes no id, sweep or config from the process, whatever WANDB_RUN_ID and the like say."""
    import wandb

    settings = wandb.setup().settings
    with TemporaryDirectory() as folder:
        no_parameters = Path(folder, "sweep.yaml")  # W&B remembers a sweep's parameters until it reads others
        no_parameters.write_text("wandb_version: 1")
        ours = _NO_OTHER_RUN | {"sweep_param_path": str(no_parameters)}
        theirs = {name: getattr(settings, name) for name in ours}
        try:
            for name, value in ours.items():
                setattr(settings, name, value)
            yield
        finally:
            for name, value in theirs.items():
                setattr(settings, name, value)
