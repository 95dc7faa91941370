"""PESQ and STOI are taken while later jobs run, and reach every record of their clip."""

from concurrent.futures import Future

import pesq
import pystoi
import pytest
import soundfile

from asr_sr_bench.callbacks import store_jobs
from asr_sr_bench.commands.main import bench
from asr_sr_bench.lightning_modules.jobs import Output
from asr_sr_bench.metrics.perceptual import Listening
from tests.offsets import QUIET, table


class Shelf(list):
    put_all = list.append


def test_a_job_is_held_until_its_measures_are_in_or_too_much_is_at_risk(monkeypatch):
    clock, shelf, futures = [0.0], Shelf(), []
    monkeypatch.setattr(store_jobs.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(Listening, "_submit", lambda self: futures.append(Future()) or futures[-1])
    monkeypatch.setattr(Listening, "result", lambda self: {"pesq": 3.0})
    callback = store_jobs.StoreJobs(shelf)

    def job(name, seconds):
        callback.on_test_batch_start()
        clock[0] += seconds
        record = {"pesq": None}
        callback.on_test_batch_end(None, None, {"output": Output({name: record}, [(Listening(0, 0), record)])})
        return [name for tables in shelf for name in tables]

    assert job("a", 1) == job("b", 1) == []
    futures[0].set_result({})
    assert job("c", 1) == ["a"]
    assert job("long", 60) == ["a", "b", "c", "long"]
    job("last", 1)
    callback.on_exception()
    assert shelf == [{name: {"pesq": 3.0}} for name in ("a", "b", "c", "long", "last")]


def test_every_cell_that_judges_a_clip_has_its_measures_even_in_a_later_run(voices, audionet, tmp_path):
    grid = [f"data.root={voices}", f"models={audionet}", "attacks=fgsm", "limit=3", "batch_size=2", f"out={tmp_path}"]
    for defenses in ("[none,qt]", "[none,qt,ms]"):
        assert bench([*grid, f"defenses={defenses}", "modes=non_adaptive", "save_report=false", *QUIET]) == 0
    rows = table(tmp_path / "utterances.csv")
    assert len(rows) == 9
    for row in rows:
        clean, attacked = soundfile.read(row["source"])[0], soundfile.read(tmp_path / row["audio"])[0]
        assert float(row["pesq"]) == pytest.approx(pesq.pesq(16000, clean, attacked, "wb"), abs=1e-3)
        assert float(row["stoi"]) == pytest.approx(pystoi.stoi(clean, attacked, 16000), abs=1e-3)
