"""The release's commands, run from nothing, give its keys, rows, options, files and W&B names."""

import json

import pytest

from asr_sr_bench._kernels.mel import MelPower, plain_mel_power
from asr_sr_bench.commands.main import train
from tests.released import commands, folders
from tests.released.rows import RECOMPUTED, assert_tables, options, run, sample

FACTS = json.loads((folders.RELEASE / "facts.json").read_text())
# Left unset, gatas_fast now searches with a sketch. The release's `false` still turns that off.
NEW_DEFAULTS = {"generation.sketch": None}


def assert_options_files_and_wandb_names(out, released):
    assert (options(released) | NEW_DEFAULTS).items() <= options(out).items()
    if out.name in commands.IN_FULL:
        assert set(FACTS["files"][out.name]) <= set(folders.outputs(out))
        assert set(FACTS["wandb"][out.name]) <= set(folders.wandb_names(out))


def exact_mel_power(waveforms, lengths, window, filters, *settings):
    return plain_mel_power(waveforms.double(), lengths, window.double(), filters.double(), *settings).float()


@pytest.mark.parametrize("name", commands.RUNS)
def test_a_fresh_run_is_the_releases(here, name, monkeypatch):
    if name == "every_attack":  # `auto` meets a near tie there, which the order of a float32 FFT's sums decides
        monkeypatch.setattr(MelPower, "apply", exact_mel_power)
    out, released = here / "runs" / name, sample(here, name)
    run(name, f"out={out}", in_full=name in commands.IN_FULL)
    if name not in commands.OWN:
        assert folders.cells(out) == folders.cells(released)
    named_by_keys = ("audio", "search") if name in commands.OWN else ()
    assert_tables(out, released, RECOMPUTED, named_by_keys, defense="qt" if name in commands.OVERLAPPING else None)
    assert_options_files_and_wandb_names(out, released)


def test_a_fresh_training_splits_the_corpus_as_the_release_did(here):
    out, released = here / "fresh" / "audionet", sample(here, "audionet")
    assert train([*commands.arguments("audionet", in_full=True), f"out={out}", "epochs=1"]) == 0
    assert_tables(out, released)
    assert set(FACTS["files"]["audionet"]) <= set(folders.outputs(out))
    assert set(FACTS["wandb"]["audionet"]) <= set(folders.wandb_names(out))
    assert (options(released) | {"epochs": 1}).items() <= options(out).items()
