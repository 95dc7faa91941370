"""A recording that a corpus holds twice is never a trial, nor both judged and used to set the threshold."""

import csv
import itertools
import shutil

import numpy as np
import pytest
import soundfile

from asr_sr_bench.commands.main import bench
from tests.offsets import MODEL, QUIET, table

NAMES = [f"s{who}/{take}" for who in range(6) for take in range(3)]


@pytest.fixture
def corpus(tmp_path):
    generator = np.random.default_rng(0)
    for name in NAMES:
        path = tmp_path / "corpus" / f"{name}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, generator.normal(0.01, 0.1, 2000), 16000)
    return tmp_path / "corpus"


def convert(corpus, name, copy):
    soundfile.write(corpus / f"{copy}.flac", 0.5 * soundfile.read(corpus / f"{name}.wav")[0], 16000)


def pairs(speakers):
    return list(itertools.combinations([name for name in NAMES if int(name[1]) in speakers], 2))


def written(path, listed):
    path.write_text("".join(f"{int(a[:2] == b[:2])} {a} {b}\n" for a, b in listed))
    return path


def run(root, out, *more):
    options = ["task=trials", "attacks=none", "modes=adaptive", "save_report=false", *MODEL, *QUIET, *more]
    return bench([f"data.root={root}", f"out={out}", *options])


def scored_pairs(out):
    (row,) = table(out / "results.csv")
    return [frozenset(line.split()[:2]) for line in (out / row["scores"]).read_text().splitlines()]


def test_a_drawn_list_is_that_of_the_corpus_without_its_copies(corpus, tmp_path, capsys):
    for name in NAMES[:6]:
        shutil.copy(corpus / f"{name}.wav", corpus / f"{name} (1).wav")
    convert(corpus, "s2/0", "s2/quieter")
    convert(corpus, "s3/0", "s4/misfiled")
    assert run(corpus, tmp_path / "out") == 0
    assert set(scored_pairs(tmp_path / "out")) == set(map(frozenset, pairs(range(6))))
    assert "Left out 8 copies" in capsys.readouterr().out


def test_trials_are_drawn_from_the_test_split_alone(corpus, tmp_path):
    with (corpus / "manifest.csv").open("w", newline="") as file:
        rows = [(f"{name}.wav", name[:2], "train" if name[1] == "5" else "test") for name in NAMES]
        csv.writer(file).writerows([("path", "speaker", "split"), *rows])
    assert run(corpus, tmp_path / "out") == 0
    assert set(scored_pairs(tmp_path / "out")) == set(map(frozenset, pairs(range(5))))


def test_a_users_trial_of_one_recording_is_left_out_and_named(corpus, tmp_path, capsys):
    convert(corpus, "s0/0", "s0/copy")
    honest = [*pairs(range(2)), ("s0/1", "s0/copy")]
    listed = written(tmp_path / "list", [("s0/0", "s0/copy"), ("s1/0", "s1/0"), *honest])
    assert run(corpus, tmp_path / "out", f"data.trials={listed}", "enrollment.threshold=0.5") == 0
    assert scored_pairs(tmp_path / "out") == list(map(frozenset, honest))
    assert "on both sides, such as s0/copy as s0/0" in capsys.readouterr().out


def test_development_trials_with_a_converted_copy_of_a_judged_recording_are_refused(corpus, tmp_path, capsys):
    convert(corpus, "s0/0", "s3/copy")
    judged = written(tmp_path / "judged", pairs(range(3)))
    development = written(tmp_path / "development", [*pairs(range(3, 6)), ("s3/0", "s3/copy")])
    assert run(corpus, tmp_path / "out", f"data.trials={judged}", f"data.dev_trials={development}") == 2
    assert "s3/copy, for one" in capsys.readouterr().err


def test_a_judged_recording_under_another_speakers_name_sets_no_threshold(corpus, tmp_path, capsys):
    """Every speaker has a copy of one recording. Two speakers' own six recordings make 15 pairs."""
    for who in range(6):
        convert(corpus, "s0/0", f"s{who}/copy")
    soundfile.write(corpus / "s0/0.wav", np.random.default_rng(1).normal(0.01, 0.1, 2000), 16000)
    listed = written(tmp_path / "list", [*pairs(range(6)), *((f"s{who}/1", f"s{who}/copy") for who in range(6))])
    assert run(corpus, tmp_path / "out", f"data.trials={listed}") == 0
    assert "The threshold is set on the 15 trials among 2" in capsys.readouterr().out
