"""Score files that were made elsewhere."""

import gzip
from collections import Counter

import pytest

from asr_sr_bench.data.scores import read_scores
from asr_sr_bench.errors import UserError

KEYS = "ann E_1 - - bonafide\nann E_2 - A07 spoof\n"
TRIALS = "spk\tfilename\tcm-label\tasv-label\nann\tE_1\tbonafide\ttarget\nbob\tE_1\tbonafide\tnontarget\n"


def read(tmp_path, scores, keys=None):
    (tmp_path / "scores").write_text(scores)
    (tmp_path / "keys").write_text(keys or "")
    return read_scores(tmp_path / "scores", tmp_path / "keys" if keys else None)


@pytest.mark.parametrize(
    "scores, keys",
    [
        ("E_2 A07 spoof -1.5\nE_1 - bonafide 2.25\n", None),
        ("My system\n\nE_2;spoof;-1,5\r\nE_1;Bonafide;2,25\r\n;;\r\n", None),
        ("Label,Score,File\nspoof,-1.5E+00,E_2\nbona-fide,2.25,E_1\n", None),
        ("E_2.flac -1.5\nE_1.flac 2.25\n", KEYS),
        ("filename\tcm-score\nE_2\t-1.5\nE_1\t2.25\n", "filename\tcm-label\nE_1\tbonafide\nE_2\tspoof\n"),
        ("1 -1.5\n0 2.25\n", "file,speaker,label\n0.wav,Ann Lee,bona-fide\n1.wav,Ann Lee,spoof\n"),
        (
            "E_2 -1.5\nE_3 9\nE_1 2.25\n",
            "a E_1 gsm - - bonafide notrim eval\na E_2 gsm - A07 spoof notrim eval\na E_3 gsm - A07 spoof trim hidden",
        ),
    ],
)
def test_every_form_gives_the_same_scores(tmp_path, scores, keys):
    found = read(tmp_path, scores, keys)
    assert found.labels.tolist() == ["spoof", "bonafide"] and not found.is_verification
    assert {name: own.tolist() for name, own in found.values.items()} == {"cm": [-1.5, 2.25]}


def test_trials_are_matched_by_speaker_and_clip_and_absent_scores_are_left_out(tmp_path):
    scores = "spk\tfilename\tcm-score\tasv-score\tsasv-score\nbob\tE_1\t-\t-\t0.1\nann\tE_1\t-\t-\t0.9\n"
    found = read(tmp_path, scores, TRIALS)
    assert list(found.values) == ["sasv"] and found.is_verification
    rows = zip(found.speakers, found.labels, found.values["sasv"], strict=True)
    assert list(rows) == [("bob", "nontarget", 0.1), ("ann", "target", 0.9)]


def test_the_scores_of_2019s_own_verifier_name_no_clips(tmp_path):
    found = read(tmp_path, "bonafide target 7.5\nbonafide nontarget -3\nA07 spoof 1\nA07 spoof 2\n")
    assert (found.clips, found.attacks.tolist(), list(found.values)) == (None, ["", "", "A07", "A07"], ["asv"])


@pytest.mark.parametrize(
    "scores, keys, cause",
    [
        ("E_1 1.0\nE_2 2.0\n", None, "does not say which rows are spoofs"),
        ("E_1 1.0\n", KEYS, "no score for 1 rows.*E_2 on line 2"),
        ("E_1 1.0\nE_2 2.0\nE_3 0.5\n", KEYS, 'line 3: the clip is "E_3"'),
        ("E_1 1.0\nE_2 2.0\nE_1 0.5\n", KEYS, "lines 1 and 3: E_1 is listed twice"),
        ("E_1 1.0\nE_2 nan\n", KEYS, 'line 2: the score is "nan"'),
        ("E_1 1.5\nE_2 1,200\n", KEYS, 'line 2: the score is "1,200"'),
        ("E_1 spoof 1.0\nE_2 bonafide 2.0\n", KEYS, "line 1.*says otherwise"),
        ("ann E_1 0.9 nontarget\nbob E_1 0.1 target\n", TRIALS, "line 1.*says otherwise"),
        ("E_1 0.5\n", TRIALS, "claimed speaker"),
        ("E_1 -0.3 0.5 spoof\nE_2 0.1 0.2 bonafide\n", None, "cannot be told apart"),
        ("score,label\n0.5,1\n0.1,0\n", None, 'line 2: the key is "1"'),
    ],
)
def test_bad_scores_are_refused_with_their_cause(tmp_path, scores, keys, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, scores, keys)


def test_a_compressed_file_that_was_cut_off_is_refused(tmp_path):
    (tmp_path / "scores.txt.gz").write_bytes(gzip.compress(b"E_1 spoof 1.0\n" * 9)[:-9])
    with pytest.raises(UserError, match="that the file is whole"):
        read_scores(tmp_path / "scores.txt.gz")


@pytest.mark.corpus
def test_published_score_files_hold_their_published_counts(data_folder):
    rawgat = read_scores(data_folder / "spoofing" / "rawgat-st-2019la-eval.txt.xz")
    assert Counter(rawgat.attacks) == {"": 7355} | {f"A{number:02}": 4914 for number in range(7, 20)}
    assert (rawgat.values["cm"][rawgat.attacks == "A18"] > 0).sum() == 977
    development = read_scores(data_folder / "spoofing" / "sasv-2019la-dev.csv.xz")
    assert Counter(development.labels) == {"target": 1484, "nontarget": 5768, "spoof": 22296}
    assert set(development.values) == {"asv", "cm"}
