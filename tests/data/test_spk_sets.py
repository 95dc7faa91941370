from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.spk_sets import draw_spk_sets
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

PUBLISHED = [700, 1998, 3528, 4323, 6432, 6841, 7902, 8131, 8188, 8254]


def subset(name, speakers, count=120):
    return [
        Utterance(f"{s}-1-{n}", Path(f"{name}/{s}/1/{s}-1-{n}.flac"), str(s), gender="FM"[s % 2], samples=n + 1)
        for s in speakers
        for n in range(count)
    ]


def test_spk10_has_the_published_speakers_and_sizes():
    corpus = subset("dev-other", PUBLISHED) + subset("test-other", [1, 2]) + subset("train-other-500", range(20, 34))
    corpus += subset("train-other-500", range(40, 60), count=30)
    drawn = draw_spk_sets(corpus, "spk10", 0)
    assert Counter(item.role for item in drawn) == {"enroll": 100, "test": 1000, "imposter": 1000}
    assert len({item.path for item in drawn}) == 2100
    assert {int(item.speaker) for item in drawn if item.role != "imposter"} == set(PUBLISHED)
    assert Counter(item.gender for item in drawn if item.role == "imposter") == {"F": 500, "M": 500}
    assert {item.samples for item in drawn if item.role == "enroll"} == set(range(111, 121))
    assert drawn == draw_spk_sets(corpus[::-1], "spk10", 0) != draw_spk_sets(corpus, "spk10", 1)


def test_spk10_from_a_tree_without_the_published_speakers(tmp_path, caplog):
    corpus = subset("dev-other", range(6), 11) + subset("test-other", range(6, 12), 11)
    corpus += subset("train-other-500", range(20, 30), 1)
    for item in corpus:
        (tmp_path / item.path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / item.path, np.zeros(200 - item.samples), 16_000)
    (tmp_path / "SPEAKERS.TXT").write_text("".join(f"{item.speaker} | {item.gender} | x\n" for item in corpus))
    tested = [item for item in draw_spk_sets(read_corpus(tmp_path), "spk10", 0) if item.role == "test"]
    assert Counter(item.gender for item in tested) == {"F": 5, "M": 5}
    assert all(item.id.endswith("-1-10") for item in tested)  # each speaker's shortest
    assert "drawn at random" in caplog.text


def test_spk251_tests_a_tenth_of_each_speaker():
    drawn = draw_spk_sets(subset("train-clean-100", [1, 2]) + subset("dev-clean", [3]), "spk251", 0)
    expected = {("1", "train"): 108, ("1", "test"): 12, ("2", "train"): 108, ("2", "test"): 12}
    assert Counter((item.speaker, item.split) for item in drawn) == expected


def test_missing_subsets_are_named():
    with pytest.raises(UserError, match="lacks test-other, train-other-500"):
        draw_spk_sets(subset("dev-other", [1]), "spk10", 0)
