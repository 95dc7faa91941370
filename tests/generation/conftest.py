import pytest

from asr_sr_bench.commands.main import bench
from asr_sr_bench.generation.naturalness import Predictor
from tests.generation.parts import SENTENCES, TYPE
from tests.generation.runs import arguments


@pytest.fixture
def no_trimmings(monkeypatch):
    """They take most of a small run's time, and `study` has them all."""
    monkeypatch.setattr("asr_sr_bench.generation.sections._figures", lambda run, results: {})
    monkeypatch.setattr("asr_sr_bench.studies.runner._try_report", lambda run: None)
    monkeypatch.setattr("asr_sr_bench.session.session._environment", lambda setup: {})
    monkeypatch.setattr("asr_sr_bench.generation.naturalness._dnsmos", lambda: Predictor("flat", lambda audio: 3.0))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    options = arguments(
        folder,
        *("attacks=[gatas,gatas_fast,smack,kenansville,pgd]", "attack.gatas.population=3", "max_queries=6"),
        *("generation.second_opinion=keen", f"model.keen.type={TYPE}:Ear", "model.keen.tolerance=0.2"),
        "generation.listening_sentences=1",
        lines=[SENTENCES[0], "It is what it is.", "<b>Nobody</b> knows this one.", SENTENCES[2]],
    )
    assert bench(options) == 0
    return folder, options
