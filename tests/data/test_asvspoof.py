"""ASVspoof's lists in the forms in which they ship, on made-up folder trees."""

import pytest

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.trial_lists import read_trials
from asr_sr_bench.errors import UserError

CM_2019 = "ann E_1 - - bonafide\nann E_2 - A07 spoof\nbob E_3 - - bonafide\n"
EDITIONS = {
    "2019": {
        "audio": "ASVspoof2019_LA_eval/flac",
        "list": ("ASVspoof2019_LA_cm_protocols/ASVspoof2019.LA.cm.eval.trl.txt", CM_2019),
        "trials": (
            "ASVspoof2019_LA_asv_protocols/ASVspoof2019.LA.asv.eval.gi.trl.txt",
            "ann E_1 bonafide target\nann E_2 A07 spoof\nann E_3 bonafide nontarget\n",
        ),
        "enroll": "ASVspoof2019_LA_asv_protocols/ASVspoof2019.LA.asv.eval.female.trn.txt",
    },
    "2021 LA": {
        "audio": "ASVspoof2021_LA_eval/flac",
        "list": (
            "keys/LA/CM/trial_metadata.txt",
            "ann E_1 alaw ita_tx bonafide bonafide notrim eval\nann E_2 gsm sin_tx A07 spoof notrim eval\n"
            "ann E_9 gsm sin_tx A08 spoof notrim progress\nbob E_3 none - bonafide bonafide notrim eval\n",
        ),
        "trials": (
            "keys/LA/ASV/trial_metadata.txt",
            "ann E_1 alaw ita_tx bonafide target notrim eval\nann E_2 gsm sin_tx A07 spoof notrim eval\n"
            "ann E_9 gsm sin_tx A08 spoof trim hidden\nann E_3 none - bonafide nontarget notrim eval\n",
        ),
        "enroll": "keys/LA/ASV/ASVspoof2021.LA.asv.eval.female.trn.txt",
    },
    "2021 DF": {
        "audio": "ASVspoof2021_DF_eval/flac",
        "list": (
            "keys/DF/CM/trial_metadata.txt",
            "ann E_1 nocodec vcc2020 - bonafide notrim eval bonafide - - - -\n"
            "ann E_2 low_mp3 asvspoof A07 spoof notrim eval traditional_vocoder - - - -\n"
            "bob E_3 nocodec asvspoof - bonafide notrim eval bonafide - - - -\n",
        ),
    },
    "5": {
        "audio": "flac_E_eval",
        "list": (
            "ASVspoof5.eval.track_1.tsv",
            "ann E_1 F - 0 - - bonafide bonafide -\nann E_2 F C05 2 E_7 AC1 A07 spoof -\n"
            "bob E_3 M - 0 - - bonafide bonafide -\n",
        ),
        "trials": (
            "ASVspoof5.eval.track_2.trial.tsv",
            "ann E_1 F bonafide target\nann E_2 F A07 spoof\nann E_3 F bonafide nontarget\n",
        ),
        "enroll": "ASVspoof5.eval.track_2.enroll.tsv",
    },
}


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def unpack(root, edition):
    parts = EDITIONS[edition]
    for clip in ("E_1", "E_2", "E_3", "E_9", "E_A1", "E_A2"):
        write(root / parts["audio"] / f"{clip}.flac")
    if "trials" in parts:
        write(root / parts["trials"][0], parts["trials"][1])
        write(root / parts["enroll"], "ann E_A1,E_A2\n")
    return write(root / parts["list"][0], parts["list"][1])


@pytest.mark.parametrize("edition", EDITIONS)
def test_a_corpus_is_read_from_its_folder_or_from_its_list(tmp_path, edition):
    listed = unpack(tmp_path, edition)
    corpus = read_corpus(tmp_path)
    assert corpus == read_corpus(listed)
    assert [(u.id, u.speaker, u.spoof, u.split) for u in corpus] == [
        ("E_1", "ann", None, "test"),
        ("E_2", "ann", "A07", "test"),
        ("E_3", "bob", None, "test"),
    ]
    assert all(utterance.path.is_file() for utterance in corpus)


def test_a_list_gives_its_other_columns_for_groups(tmp_path):
    spoof = read_corpus(unpack(tmp_path, "5"))[1]
    assert (spoof.gender, dict(spoof.columns)) == ("F", {"gender": "F", "codec": "C05", "quality": "2", "spoof": "A07"})


@pytest.mark.parametrize("only_audio", [False, True])
@pytest.mark.parametrize("edition", ["2019", "2021 LA", "5"])
def test_trials_enroll_from_the_lists_beside_them(tmp_path, edition, only_audio):
    unpack(tmp_path, edition)
    corpus = read_corpus(tmp_path / EDITIONS[edition]["audio"] if only_audio else tmp_path)
    trials = read_trials(tmp_path / EDITIONS[edition]["trials"][0], corpus)
    (enrollment,) = trials.enrollments
    assert [utterance.path.name for utterance in enrollment.utterances] == ["E_A1.flac", "E_A2.flac"]
    assert {utterance.speaker for utterance in enrollment.utterances} == {enrollment.speaker}
    assert trials.attacks.tolist() == ["", "A07", ""]
    assert (trials.targets.tolist(), trials.non_targets.tolist()) == ([True, False, False], [False, False, True])
    assert [side.speaker == enrollment.speaker for side in trials.tests] == [True, True, False]


def test_shipped_trials_are_never_enrolled_from_other_clips(tmp_path):
    unpack(tmp_path, "5")
    (tmp_path / EDITIONS["5"]["enroll"]).unlink()
    with pytest.raises(UserError, match=r"no ASVspoof5\.eval\.track_2\.enroll\.tsv beside it"):
        read_trials(tmp_path / EDITIONS["5"]["trials"][0], read_corpus(tmp_path))


def test_the_codec_after_a_name_of_2021_is_no_part_of_it(tmp_path):
    for clip in ("LA_E_1", "LA_E_A1"):
        write(tmp_path / "flac" / f"{clip}.flac")
    listed = write(tmp_path / "t.txt", "LA_7-alaw-ita_tx LA_E_1-alaw-ita_tx alaw ita_tx bonafide target notrim eval")
    trials = read_trials(listed, read_corpus(tmp_path / "flac"), [write(tmp_path / "e.txt", "LA_7 LA_E_A1")])
    assert [utterance.id for utterance in trials.utterances] == ["LA_E_A1", "LA_E_1"]


def test_a_part_that_was_not_fetched_is_passed_over(tmp_path, caplog):
    listed = unpack(tmp_path, "2019")
    write(listed.with_name("ASVspoof2019.LA.cm.train.trn.txt"), "cy T_1 - - bonafide\n")
    assert len(read_corpus(tmp_path)) == 3
    assert "cm.train.trn.txt, whose audio is not under" in caplog.text


def test_two_tests_in_one_folder_are_never_pooled(tmp_path):
    unpack(tmp_path, "2021 LA"), unpack(tmp_path, "2021 DF")
    with pytest.raises(UserError, match="Give one of these lists"):
        read_corpus(tmp_path)


def test_in_the_wild_is_read_from_its_folder(tmp_path):
    write(tmp_path / "meta.csv", "file,speaker,label\n0.wav,Ann Lee,spoof\n1.wav,Ann Lee,bona-fide\n")
    assert [(u.id, u.speaker, u.spoof) for u in read_corpus(tmp_path)] == [
        ("0", "Ann Lee", "spoof"),
        ("1", "Ann Lee", None),
    ]


@pytest.mark.parametrize(
    "text, cause",
    [
        (CM_2019 + "bob E_4 - A07 spof\n", 'line 4: the key is "spof"'),
        (CM_2019 + "bob E_4 - A07 bonafide\n", 'line 4: the attack is "A07"'),
        (CM_2019 + "bob E_1 - A07 spoof\n", "lines 1 and 4: E_1 is listed twice"),
        ("bob E_4 - A07\n" + CM_2019, "line 1.*4 cells"),
        (EDITIONS["2019"]["trials"][1], "Give it as data.trials"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_corpus(write(unpack(tmp_path, "2019"), text))


@pytest.mark.parametrize(
    "text, cause",
    [
        ("bob E_3 bonafide target\n", '"bob", who is in no enrollment list'),
        ("ann E_2 bonafide target\n", "E_2 as a target, but data.root says that it is a spoof"),
        ("ann E_3 bonafide nontarget\nann E_1 A07 spoof\n", "E_1 as a spoof, but data.root says"),
        ("ann E_2 A07 spoof\nbob E_2 bonafide nontarget\n", "E_2 both as A07 and as bonafide"),
        (CM_2019, "give it as data.root"),
    ],
)
def test_bad_trials_are_refused_with_their_cause(tmp_path, text, cause):
    unpack(tmp_path, "2019")
    with pytest.raises(UserError, match=cause):
        read_trials(write(tmp_path / EDITIONS["2019"]["trials"][0], text), read_corpus(tmp_path))
