"""Trial lists as people have them, and trials drawn from a corpus."""

from dataclasses import replace
from pathlib import Path

import pytest

from asr_sr_bench.audio.excerpt import Excerpt
from asr_sr_bench.data.trial_lists import read_trials
from asr_sr_bench.data.trials import draw_trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

CORPUS = [
    Utterance(f"{who}/{video}/{take}", Path(f"/vox/wav/{who}/{video}/{take}.m4a"), who, session=video)
    for who in ("id1", "id2", "id3")
    for video in ("x", "y")
    for take in ("01", "02")
]
EXPECTED = [("id1/x/01", "id1/y/02", True), ("id1/x/01", "id2/x/01", False)]


def read(tmp_path, text, corpus=CORPUS, encoding="utf-8"):
    (tmp_path / "trials").write_bytes(text.encode(encoding))
    return read_trials(tmp_path / "trials", corpus)


def listed(trials):
    sides = zip(trials.claims, trials.tried, trials.targets, strict=True)
    return [(trials.enrollments[a].utterances[0].id, trials.tests[b].utterances[0].id, same) for a, b, same in sides]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "1 id1/x/01.wav id1/y/02.wav\n0 id1/x/01.wav id2/x/01.wav\n",
        "id1/x/01 id1/y/02 target\r\n\r\nid1/x/01   id2/x/01 nontarget",
        "label,enroll,test\n1,id1/x/01.wav,id1/y/02.wav\n0,id1/x/01.wav,id2/x/01.wav\n,,\n",
        "Test file;Notes;Enrollment;Label\nid1/y/02;;id1/x/01;1.0\nid2/x/01;seen;id1/x/01;0.00E+00\n",
        ",enroll,test,label\n0,id1/x/01,id1/y/02,1\n1,id1/x/01,id2/x/01,0\n",
        "notes,enroll,test,channel,label\n,id1/x/01,id1/y/02,mobile,1\nseen,id1/x/01,id2/x/01,studio,0\n",
        ",1,id1/x/01,id1/y/02\n,0,id1/x/01,id2/x/01\n",
        "# mine\n1\twav\\id1\\x\\01.m4a\t./id1/y/02.wav\n0\twav\\id1\\x\\01.m4a\t/vox/wav/id2/x/01.m4a\n",
    ],
)
def test_every_form_gives_the_same_trials(tmp_path, text, encoding):
    assert listed(read(tmp_path, text, encoding=encoding)) == EXPECTED


def test_a_speaker_enrolls_from_their_utterances_that_are_not_tested(tmp_path):
    (side,) = read(tmp_path, "id1 id1/y/02 target\nid1 id2/x/01 nontarget\n").enrollments
    assert [utterance.id for utterance in side.utterances] == ["id1/x/01", "id1/x/02", "id1/y/01"]


def with_roles(roles):
    return [replace(utterance, role=roles.get(utterance.id)) for utterance in CORPUS]


@pytest.mark.parametrize(
    "roles, enrolled",
    [
        ({"id1/x/02": "enroll"}, ["id1/x/02"]),
        ({"id1/x/01": "test", "id1/y/01": "background"}, ["id1/x/02"]),
    ],
)
def test_roles_decide_what_enrolls_a_speaker(tmp_path, roles, enrolled):
    (side,) = read(tmp_path, "id1 id1/y/02 target\nid1 id2/x/01 nontarget\n", with_roles(roles)).enrollments
    assert [utterance.id for utterance in side.utterances] == enrolled


def test_a_speaker_without_the_role_is_refused_where_others_have_it(tmp_path):
    with pytest.raises(UserError, match='"id1", who has no row with role=enroll'):
        read(tmp_path, "id1 id1/y/02 target\n", with_roles({"id2/x/01": "enroll"}))


def test_a_numbered_speaker_is_not_taken_for_a_numbered_file(tmp_path):
    corpus = [Utterance(name, Path(f"/{name}.wav"), name[0]) for name in ("1/3", "1/4", "2/1")]
    assert listed(read(tmp_path, "1 1/4 target\n1 2/1 nontarget\n", corpus))[0] == ("1/3", "1/4", True)


ENROLLED = Utterance("e", Path("/e.sph"), "m1")
CALL = Utterance("call", Path("/call.sph"))
SIDES = [replace(CALL, id=f"call_{channel}", excerpt=Excerpt(channel=channel)) for channel in (0, 1)]


@pytest.mark.parametrize("corpus", [[ENROLLED, CALL], [ENROLLED, *SIDES]])
@pytest.mark.parametrize(
    "text",
    [
        "modelid\tsegmentid\tside\ttargettype\nm1\tcall\tb\ttarget\nm1\tcall\ta\tnontarget\n",
        "enroll,test,test_channel,label\nm1,call.sph,1,1\nm1,call.sph,0,0\n",
        "m1 call B target\nm1 call A nontarget\n",
    ],
)
def test_a_side_is_that_channel_of_the_call(tmp_path, text, corpus):
    trials = read(tmp_path, text, corpus)
    tested = [trials.item(trial) for trial in range(2)]
    assert [(u.path.name, u.excerpt.channel, u.claim.true) for u in tested] == [
        ("call.sph", 1, True),
        ("call.sph", 0, False),
    ]
    assert len({utterance.id for utterance in tested}) == 2


def test_a_side_that_the_corpus_lacks_is_refused(tmp_path):
    with pytest.raises(UserError, match='side b of "call"'):
        read(tmp_path, "m1 call b target\n", [ENROLLED, SIDES[0]])


def test_a_trial_that_is_commented_out_is_counted(tmp_path, caplog):
    assert len(read(tmp_path, "1 id1/x/01 id1/y/02\n# 0 id1/x/01 id2/x/01\n")) == 1
    assert "1 comments" in caplog.text and "line 2" in caplog.text


def test_a_name_is_found_however_its_accents_are_composed(tmp_path):
    corpus = [Utterance(f"{who}/{n}", Path(f"/{who}/{n}.wav"), who) for who in ("jos\u00e9", "ann") for n in "12"]
    trials = read(tmp_path, "jose\u0301 jose\u0301/2.wav target\njose\u0301 ann/1.wav nontarget\n", corpus)
    assert listed(trials) == [("jos\u00e9/1", "jos\u00e9/2", True), ("jos\u00e9/1", "ann/1", False)]


def test_without_speakers_the_targets_tell_who_is_who(tmp_path):
    corpus = [Utterance(name, Path(f"/{name}.wav")) for name in "abcd"]
    trials = read(tmp_path, "1 a b\n1 c b\n0 a d\n", corpus)
    assert len({utterance.speaker for utterance in trials.utterances}) == 2


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "holds no trial"),
        ("id1/x/01.wav id1/y/02.wav\n", "line 1.*is not a trial"),
        ("1 id1/x/01 id1/y/02\n2 id1/x/01 id2/x/01\n", "line 2.*is not a trial"),
        ("1 id1/x/01 id1/y/02\n#N/A id1/x/01 id2/x/01\n", "line 2.*#N/A.*is not a trial"),
        ("#N/A id1/x/01 id2/x/01\n1 id1/x/01 id1/y/02\n", "line 1.*#N/A.*is not a trial"),
        ("id1 id2/x/01\nid1 id1/y/02 target\n", "line 1.*is not a trial"),
        ("label,enroll,test\n", "line 1: nothing follows this header"),
        ("model,segment,side,key\nid1,id1/y/02,x,target\n", 'line 2: the side is "x"'),
        ("1 id1/x/01 id1/y/02\n1 id1/x/01 id1/y/022.wav\n", 'line 2: "id1/y/022.wav" is no id.* mean "id1/y/02"'),
        ("0 ann.wav bob.wav\n", 'line 1: "ann.wav" is no id.* one id is "id1/x/01". In all, 2 '),
        ("1 id1/x/01 02.wav\n", "Write more of its path"),
        ("1 id1/x/01 id1/y/02\n0 id1/x/01 id1/y/02\n", "both as a target and as a non-target"),
        ("0 id1/x/01 id1/y/02\n1 id1/x/01 id2/x/01\n", "opposite"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text)


def test_drawn_targets_cross_sessions_and_a_sample_is_balanced_and_grows():
    trials = draw_trials(CORPUS, speakers=3, each=4, across=True, seed=0)
    assert (trials.targets.sum(), len(trials)) == (3 * 4, 3 * 4 + 3 * 16)
    assert all(a.split("/")[1] != b.split("/")[1] for a, b, same in listed(trials) if same)
    small, large = (trials.sample(limit, ("target", "nontarget"), 0) for limit in (6, 12))
    assert set(small) < set(large) and trials.targets[small].sum() == 3
    assert len({trials.item(trial).speaker for trial in small if trials.targets[trial]}) == 3


def test_a_spoof_is_neither_a_target_nor_a_non_target(tmp_path):
    trials = read(tmp_path, "id1/x/01 id1/y/01 target\nid1/x/01 id2/x/01 nontarget\nid1/x/01 id1/y/02 spoof\n")
    assert [trials.targets.tolist(), trials.non_targets.tolist()] == [[True, False, False], [False, True, False]]
    assert trials.attacks.tolist() == ["", "", "spoof"]
    assert (trials.item(2).spoof, trials.item(2).claim.true) == ("spoof", False)
