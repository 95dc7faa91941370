"""Jobs that would run for ever stop on a signal, and a fit goes on from where it was. Steps are counted, not timed."""

import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import soundfile
import torch

import asr_sr_bench as asb
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.defenses.base import Defense
from tests.commands.test_interruptions import stored
from tests.offsets import QUIET, arguments, run, table
from tests.processes import launch

HERE = "tests.commands.test_stopping"
SIGNALS = [signal.SIGTERM, signal.SIGINT]


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr("asr_sr_bench.callbacks.stopping._GRACE_SECONDS", 0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    yield
    signal.signal(signal.SIGINT, before)


def signalling(monkeypatch, owner, method, number=None, at=None):
    """Counts the calls of a method in the list that it returns, and sends a signal in call `at`."""
    calls, original = [], getattr(owner, method)

    def counted(*given, **named):
        calls.append(None)
        if len(calls) == at:
            signal.raise_signal(number)
        return original(*given, **named)

    monkeypatch.setattr(owner, method, counted)
    return calls


FIT = [
    "attacks=universal",
    "attack.universal.steps=20",
    "attack.universal.seconds=0.05",
    "attack.universal.batch_size=2",
]
FIT += ["attack.universal.epsilon=0.0005", "defenses=at", "modes=adaptive", "judge_draws=2", "limit=4"]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Enough speakers that some are tested and others fit the waveform."""
    root, generator = tmp_path_factory.mktemp("many"), torch.Generator().manual_seed(0)
    for speaker, sign in (("up", 1), ("down", -1)):
        (root / speaker).mkdir()
        for index in range(12):
            samples = 0.05 * torch.randn(2000, generator=generator) + sign * 0.01
            soundfile.write(root / speaker / f"{index}.wav", samples.numpy(), 16000)
    return root


@pytest.fixture(scope="module")
def unbroken(many, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    run(many, out, *FIT)
    return out


def assert_same_fit(out, expected):
    (waveform,) = out.glob("waveforms/*")
    assert waveform.read_bytes() == (expected / "waveforms" / waveform.name).read_bytes()
    assert table(out / "utterances.csv") == table(expected / "utterances.csv")


@pytest.mark.parametrize("number", SIGNALS)
def test_a_fit_stops_in_the_step_and_resumes_to_the_unbroken_result(many, unbroken, tmp_path, monkeypatch, number):
    steps = signalling(monkeypatch, Fitted, "_gradient", number, at=8)
    assert bench(arguments(many, tmp_path, *FIT)) == 130
    assert len(steps) == 8
    run(many, tmp_path, *FIT)
    assert len(steps) == 20 + 1  # only the step in hand is done again
    assert_same_fit(tmp_path, unbroken)


def test_a_killed_fit_resumes_from_its_last_save(many, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr("asr_sr_bench.studies.jobs.fitting._SAVE_SECONDS", 0)
    left, gradient = [], Fitted._gradient

    def noting(*given):
        left.append({path: path.read_bytes() for path in tmp_path.glob("waveforms/*")})
        if len(left) == 15:
            signal.raise_signal(signal.SIGTERM)
        return gradient(*given)

    monkeypatch.setattr(Fitted, "_gradient", noting)
    assert bench(arguments(many, tmp_path, *FIT)) == 130
    ((path, content),) = left[10].items()  # what a kill after ten steps would have left
    path.write_bytes(content)
    run(many, tmp_path, *FIT)
    assert len(left) == 15 + 10
    assert_same_fit(tmp_path, unbroken)


@pytest.mark.parametrize(
    "job",
    [
        ["attacks=fakebob", "attack.fakebob.epsilon=0.0001"],
        ["attacks=cw2"],
        ["attacks=none", "defenses=smooth", "certify=true", "certificate.draws=1000000"],
    ],
    ids=["fakebob", "cw2", "certificate"],
)
def test_a_long_batch_makes_no_pass_after_the_signal(offsets, tmp_path, monkeypatch, job):
    from tests.offsets import Offset

    passes, evaluate = [], Offset.embed

    def embed(self, features):
        if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:  # the estimate's passes come before the run's
            passes.append(None)
            if len(passes) == 30:
                signal.raise_signal(signal.SIGTERM)
        return evaluate(self, features)

    monkeypatch.setattr(Offset, "embed", embed)
    assert bench(arguments(offsets, tmp_path, *job, "modes=adaptive")) == 130
    assert (len(passes), stored(tmp_path)) == (30, 0)
    assert not (tmp_path / "errors").exists()


def test_a_generators_search_stops_and_keeps_what_it_has_heard(tmp_path, monkeypatch):
    from asr_sr_bench.generation.journal import Journal
    from tests.generation import runs

    recalled = signalling(monkeypatch, Journal, "recall", signal.SIGTERM, at=4)
    assert bench(runs.arguments(tmp_path, "limit=1", "save_report=false")) == 130
    assert len(recalled) == 4
    assert any('"seconds"' in path.read_text() for path in tmp_path.glob("out/store/**/t*.json"))


def test_i_vector_training_stops_in_its_iteration(voices, tmp_path, monkeypatch):
    from asr_sr_bench.models.backends.gmm import Gmm

    steps = signalling(monkeypatch, Gmm, "_step", signal.SIGTERM, at=2)
    assert train([f"data.root={voices}", f"out={tmp_path}", "models=ivector_plda", *QUIET]) == 130
    assert len(steps) == 2


def test_a_model_that_never_answers_is_left(offsets, monkeypatch):
    monkeypatch.setattr("asr_sr_bench.callbacks.stopping._GRACE_SECONDS", 0.05)
    asked = []

    def hear(clip):
        if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            asked.append(None)
            signal.raise_signal(signal.SIGTERM)
            threading.Event().wait(600)
        return "up"

    clips = [{"audio": path, "text": "up"} for path in sorted(offsets.glob("up/*.wav"))]
    with pytest.raises(SystemExit):
        asb.evaluate(asb.Transcriber(hear), clips, attacks="none", wandb={"mode": "disabled"})
    assert len(asked) == 1


@pytest.mark.parametrize("number", SIGNALS)
def test_an_endpoints_wait_is_left_and_nothing_more_is_sent(offsets, tmp_path, number):
    refused, main = [], threading.main_thread().ident

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            in_the_run = signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            self.send_response(429 if in_the_run else 200)
            self.send_header("Retry-After", "50")
            self.end_headers()
            self.wfile.write(b'{"text": "up"}')
            if in_the_run:
                refused.append(None)
                if len(refused) == 1:
                    signal.pthread_kill(main, number)

        def log_message(self, *_):
            pass

    (tmp_path / "clips.csv").write_text("\n".join(["path,text", *(f"{p},up" for p in offsets.glob("up/*.wav"))]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        given = {"url": f"http://127.0.0.1:{server.server_port}/v1", "name": "busy", "in_flight": 1}
        model = ["models=endpoint", *(f"model.endpoint.{name}={value}" for name, value in given.items())]
        status = bench(
            [f"data.root={tmp_path / 'clips.csv'}", f"out={tmp_path / 'out'}", "attacks=none", *model, *QUIET]
        )
        server.shutdown()
    assert (status, len(refused)) == (130, 1)


class Endless(Defense):
    """On two ranks it never returns. Once both are in it, the second sends itself SIGTERM."""

    def forward(self, batch):
        if torch.distributed.is_initialized():
            folder, rank = Path(os.environ["OUT"]), torch.distributed.get_rank()
            (folder / f"entered-{rank}").touch()
            while not (folder / "entered-0").exists():
                threading.Event().wait(0.05)
            if rank == 1:
                signal.raise_signal(signal.SIGTERM)
            threading.Event().wait(600)
            print("The batch ran to its end.", file=sys.stderr)
        return batch


def test_a_signal_to_one_of_two_ranks_ends_the_endless_batches_of_both(offsets, tmp_path):
    grid = ["defenses=endless", f"defense.endless.type={HERE}:Endless", "attacks=fgsm", "modes=adaptive"]
    stopped = launch("bench.py", arguments(offsets, tmp_path, *grid, "trainer.devices=2"), OUT=str(tmp_path))
    assert stopped.returncode == 130, stopped.stderr
    assert "Traceback" not in stopped.stderr and "its end" not in stopped.stderr
    assert len(list(tmp_path.glob("entered-*"))) == 2 and not (tmp_path / ".stop").exists()
