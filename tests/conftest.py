"""Where tests find what the repository does not hold, and what happens without it."""

import gc
import os
import runpy
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", GLOO_SOCKET_IFNAME="lo")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports to its makers, from a thread that breaks a fork's exit
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
else:
    # For the workers, and all that they start. Like a command, each keeps freed memory for a model's next pass.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(32 * 2**20), MALLOC_TRIM_THRESHOLD_=str(2**30))
    paths = [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

NEEDS = {
    "corpus": ("ASR_SR_BENCH_DATA", "the folder of speech and sounds that CONTRIBUTING.md describes"),
    "kaldi": ("ASR_SR_BENCH_KALDI", "the folder with Kaldi's programs"),
    "browser": ("ASR_SR_BENCH_CHROMIUM", "a Chromium executable"),
    "latex": ("ASR_SR_BENCH_LATEX", "a pdflatex executable"),
    "hub": ("ASR_SR_BENCH_HUB", "1, to let tests download public models"),
}
SLOWEST = ("devices", "released", "commands", "studies", "training", "session", "callbacks", "api")


def pytest_xdist_setupnodes():
    """ART's first import writes its settings to the home folder, and fails if another worker does so meanwhile."""
    runpy.run_path(str(Path(find_spec("art").origin).with_name("config.py")))  # the rest of ART takes seconds


def pytest_collection_modifyitems(items):
    """A worker takes a whole file, so the slow ones start first: those that run commands, and those with few tests."""
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.parent.name not in SLOWEST, counts[item.path], item.path))


def pytest_collection_finish():
    """What has been imported lasts, and each search of it for garbage would take a second."""
    gc.freeze()


def pytest_runtest_setup(item):
    # SpeechBrain plants stand-ins for its old module names, which fail on any look inside. Hypothesis looks in all.
    for name in [name for name in list(sys.modules) if name.startswith("speechbrain.")]:
        if type(sys.modules[name]).__module__ == "speechbrain.utils.importutils":
            del sys.modules[name]
    for marker, (variable, meaning) in NEEDS.items():
        if item.get_closest_marker(marker) and not os.environ.get(variable):
            pytest.skip(f"set {variable} to {meaning}")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("cuda"):
        report.outcome = "failed"
        report.longrepr = f"in CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data_folder():
    return Path(os.environ["ASR_SR_BENCH_DATA"]).resolve()


@pytest.fixture(scope="session")
def librispeech(data_folder):
    return data_folder / "librispeech-mini"


@pytest.fixture(scope="session")
def offsets(tmp_path_factory):
    from tests.offsets import write_corpus

    return write_corpus(tmp_path_factory.mktemp("offsets"))


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    from asr_sr_bench.data.synthetic import synthesise_corpus

    return synthesise_corpus(tmp_path_factory.mktemp("voices"), speakers=6, utterances=10)


@pytest.fixture(scope="session")
def audionet(voices, tmp_path_factory):
    """A checkpoint trained on `voices`."""
    from asr_sr_bench.commands.main import train
    from tests.offsets import QUIET

    out = tmp_path_factory.mktemp("audionet")
    assert train([f"data.root={voices}", f"out={out}", "epochs=15", "batch_size=8", "crop_seconds=1", *QUIET]) == 0
    return out / "model.ckpt"
