"""See whether this machine's GPU works, and how fast. It takes under 8 minutes, downloads nothing and needs no corpus.

It times the main jobs at the published models' sizes, runs two ranks if there are two GPUs, and runs the CUDA tests.
The exit status is 0 if nothing failed, 1 if something failed, and 2 if no GPU can be used.

The JSON file that it writes has `passed`, `rehearsal`, `machine` and `parts`. Each part has a `status`, its `seconds`,
a `reason` and its `figures`. A part that outlasts its time is stopped, and counts as failed. The figures are:

  speed      For each row below: `seconds`, `first_seconds` with the warm-up, and `peak_gigabytes`; or an `error`.
  two_ranks  `equal_verdicts`, the number of verdicts that two GPUs share with one.
  tests      The counts `passed` and `skipped`, and each `failed` test with its message.

The rows of `speed` use random weights and 16 clips of 5 s of noise:

  pgd, ivector_pgd, xvector_pgd, ecapa_pgd  PGD-10 on AudioNet, and on the three models of preset=published.
  feco_eot                                  PGD-10 on AudioNet, with 10 EOT draws through fc_o_k.
  fakebob                                   10 iterations of 51 queries on AudioNet.
  whisper_text, wav2vec2_text               Transcripts by Whisper tiny, of about 20 tokens each, and wav2vec2-base.
  whisper_pgd, wav2vec2_pgd                 PGD-10 on those two recognisers.
  advt_epoch                                An epoch of AudioNet under PGD-10, on 1,280 clips in batches of 128.
"""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import torch

from asr_sr_bench.common.files import write_text
from asr_sr_bench.data.synthetic import synthesise_corpus
from asr_sr_bench.session.devices import why_no_cuda

_ROOT = Path(__file__).resolve().parents[1]
_OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline"}
_KEPT_OUTPUT = 4000  # characters


class CheckFailed(Exception):
    """A part's command failed or ran out of time, or its results are wrong."""


@dataclass
class Outcome:
    """What came of one part. A failed one keeps the figures that it had by then."""

    status: Literal["passed", "failed", "skipped"] = "passed"
    seconds: float = 0.0
    reason: str = ""
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One part while it runs.

    Attributes:
        deadline: by `time.monotonic`.
        rehearsal: whether the simulated device and small models stand in for the GPU, and two CPU ranks for two GPUs.
    """

    folder: Path
    deadline: float
    rehearsal: bool
    outcome: Outcome = field(default_factory=Outcome)

    def python(self, *arguments: object) -> None:
        """In a process of its own, so that a crash or a hang costs one part only."""
        command, log = [sys.executable, *map(str, arguments)], self.folder / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command, cwd=_ROOT, env=os.environ | _OFFLINE, stdout=output, stderr=output, start_new_session=True
            )
        try:
            status = process.wait(self.deadline - time.monotonic())
            problem = f"It ended with status {status}." if status else ""
        except subprocess.TimeoutExpired:
            problem = "It ran out of time."
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its ranks and workers too
            process.wait()
        if problem:
            raise CheckFailed(f"{problem}\n{log.read_text(errors='replace')[-_KEPT_OUTPUT:]}")


def speed(trial: Trial) -> None:
    rows = trial.folder / "rows.json"
    try:
        if trial.rehearsal:
            trial.python("-m", "tests.simulated", "scripts/gpu_rows.py", rows, "--device=sim:0", "--small")
        else:
            trial.python("scripts/gpu_rows.py", rows)
    finally:
        if rows.exists():
            trial.outcome.figures = json.loads(rows.read_text())


def two_ranks(trial: Trial) -> None:
    """Adversarial training on two ranks, and then a grid whose verdicts must be those of one rank."""
    if torch.cuda.device_count() < 2 and not trial.rehearsal:
        trial.outcome.status, trial.outcome.reason = "skipped", "It needs two GPUs."
        return
    corpus, model = synthesise_corpus(trial.folder / "voices", speakers=4, utterances=8), trial.folder / "model"
    accelerator = "cpu" if trial.rehearsal else "cuda"
    shared = [
        f"data.root={corpus}",
        "data.test_share=0.25",
        "wandb.mode=disabled",
        f"trainer.accelerator={accelerator}",
    ]
    trial.python("train.py", *shared, f"out={model}", "trainer.devices=2", "epochs=5", "adversarial=pgd_fast")
    verdicts = []
    for ranks in (1, 2):
        out = trial.folder / f"grid{ranks}"
        grid = [f"models={model}", "attacks=fgsm", "batch_size=2", "save_report=false"]
        trial.python("bench.py", *shared, *grid, f"out={out}", f"trainer.devices={ranks}")
        with (out / "utterances.csv").open(encoding="utf-8") as file:
            verdicts.append([(row["id"], row["clean_prediction"], row["prediction"]) for row in csv.DictReader(file)])
    if verdicts[0] != verdicts[1]:
        raise CheckFailed(f"One rank decided {verdicts[0]}, but two decided {verdicts[1]}.")
    trial.outcome.figures = {"equal_verdicts": len(verdicts[0])}


def tests(trial: Trial) -> None:
    report = trial.folder / "tests.xml"
    chosen = ["tests/devices", "-m", "not cuda"] if trial.rehearsal else ["-m", "cuda"]
    try:
        trial.python("-m", "pytest", *chosen, "-q", "--tb=line", "--dist=load", f"--junitxml={report}")
    finally:
        if report.exists():
            trial.outcome.figures = _counts(report)
    if not trial.outcome.figures["passed"]:
        raise CheckFailed("Every test was skipped.")


def _counts(report: Path) -> dict[str, Any]:
    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = {
        case.get("name"): each.get("message") for case in cases for each in case if each.tag in ("failure", "error")
    }
    skipped = sum(case.find("skipped") is not None for case in cases)
    return {"passed": len(cases) - len(failed) - skipped, "skipped": skipped, "failed": failed}


PARTS: dict[Callable[[Trial], None], float] = {speed: 140, two_ranks: 240, tests: 460}
"""Each with the second by which it must end, so that it may use what those before it left over."""


def check(parts: Mapping[Callable[[Trial], None], float], out: Path, rehearsal: bool) -> bool:
    """Run the parts, write `out` after each, and return whether none failed."""
    results: dict[str, Any] = {"rehearsal": rehearsal, "passed": False, "machine": _machine(rehearsal), "parts": {}}
    start = time.monotonic()
    for part, last_second in parts.items():
        part_start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder), start + last_second, rehearsal)
            outcome = trial.outcome
            try:
                part(trial)
            except CheckFailed as failure:
                outcome.status, outcome.reason = "failed", str(failure)
        outcome.seconds = round(time.monotonic() - part_start, 1)
        print(f"{part.__name__}: {outcome.status} in {outcome.seconds:.0f} s. {outcome.reason}", flush=True)
        results["parts"][part.__name__] = asdict(outcome)
        write_text(out, json.dumps(results, indent=2))
    results["passed"] = all(outcome["status"] != "failed" for outcome in results["parts"].values())
    write_text(out, json.dumps(results, indent=2))
    return bool(results["passed"])


def _machine(rehearsal: bool) -> dict[str, Any]:
    gpus = [] if rehearsal else [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    return {
        "gpus": [{"name": gpu.name, "gigabytes": round(gpu.total_memory / 2**30, 1)} for gpu in gpus],
        "cores": os.cpu_count(),
        "torch": torch.__version__,
        "cuda": torch.version.cuda,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu_check.json"))
    parser.add_argument("--rehearse", action="store_true", help="use the tests' simulated device, with small models")
    options = parser.parse_args()
    if not options.rehearse and (reason := why_no_cuda()):
        print(f"No GPU can be used: {reason}.", file=sys.stderr)
        return 2
    passed = check(PARTS, options.out, options.rehearse)
    print(f"{'Nothing failed' if passed else 'Something failed'}. The results are in {options.out}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
