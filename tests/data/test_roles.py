from dataclasses import replace
from pathlib import Path

import pytest

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.roles import assign_roles, order_speakers
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.tasks.catalog import TASK_TYPES


def speaker(name, sessions="aaaabbbbbbcccccc", prefix="", **fields):
    """One utterance for each letter, which names its session. Later ones are longer."""
    return [
        Utterance(f"{prefix}{name}/{n:02}", Path(name), name, session=session, samples=100 + n, **fields)
        for n, session in enumerate(sessions)
    ]


CORPUS = [item for n in range(12) for item in speaker(f"s{n}", gender="FM"[n % 2])]
MARKED = [
    *(item for name in "ab" for role in ("enroll", "test") for item in speaker(name, "xxxx", role, role=role)),
    *speaker("z", role="background"),
]


def assign(utterances=CORPUS, **options):
    defaults = {"task": "osi", "background": (), "seed": 0, "speakers": None, "utterances_each": 3}
    terms = defaults | {"sessions": "across", "calibration_share": 0.25} | options
    return assign_roles(utterances, **terms | {"task": TASK_TYPES[terms["task"]]})


def of(name, utterances):
    return [item for item in utterances if item.speaker == name]


def test_speakers_alternate_in_gender_and_follow_the_seed():
    order = order_speakers(CORPUS, 0)
    assert [int(name[1:]) % 2 for name in order] == [0, 1] * 6
    assert order == order_speakers(CORPUS[::-1], 0) != order_speakers(CORPUS, 1)


def test_speakers_marked_as_background_come_first_and_enrolled_ones_last():
    order = order_speakers(CORPUS + MARKED, 0)
    assert (order[0], set(order[-2:])) == ("z", {"a", "b"})


def test_background_enrolled_and_imposters_are_apart_and_calibration_is_never_tested():
    background = order_speakers(CORPUS, 0)[:4]
    roles = assign(background=background)
    assert (len(roles.enrolled), len(roles.imposters)) == (4, 4)
    assert len({*background, *roles.enrolled, *roles.imposters}) == 12
    used = roles.enroll + roles.calibrate + roles.test
    assert len(used) == len(set(used))
    for name in roles.enrolled:
        assert [len(of(name, part)) for part in (roles.enroll, roles.calibrate, roles.test)] == [3, 3, 9]
    for name in roles.imposters:
        assert [len(of(name, part)) for part in (roles.enroll, roles.calibrate, roles.test)] == [0, 4, 12]
    assert not {item.speaker for item in used} & set(background)


def test_the_three_tasks_share_speakers_and_utterances_but_a_closed_set_has_no_imposters():
    closed, verification, open_set = (assign(task=task) for task in ("csi_e", "sv", "osi"))
    assert verification == open_set == assign(CORPUS[::-1])
    assert (closed.enroll, closed.imposters) == (open_set.enroll, ())
    assert closed.test == [item for item in open_set.test if item.speaker in open_set.enrolled]


def test_at_most_ten_are_enrolled_by_default():
    assert len(assign([item for n in range(30) for item in speaker(str(n))]).enrolled) == 10


def test_across_enrolls_the_longest_of_other_sessions_and_lists_who_has_none():
    corpus = (
        speaker("two") + speaker("one", "a" * 8) + speaker("lopsided", "a" * 8 + "b") + speaker("blank", [None] * 8)
    )
    roles = assign(corpus, task="csi_e", speakers=4)
    assert [item.id for item in of("two", roles.enroll)] == ["two/01", "two/02", "two/03"]
    assert {item.session for item in of("two", roles.test + roles.calibrate)} == {"b", "c"}
    assert set(roles.same_session) == {"one", "lopsided", "blank"}


def test_those_who_can_be_tested_in_another_session_are_enrolled_and_the_others_are_imposters():
    corpus = CORPUS[: 3 * 16] + [item for n in range(17) for item in speaker(f"once{n}", "a" * 16)]
    roles = assign(corpus)
    assert (set(roles.enrolled), len(roles.imposters), roles.same_session) == ({"s0", "s1", "s2"}, 17, ())
    assert len(assign(corpus, speakers=5).same_session) == 2


def test_small_sessions_are_joined_for_enrollment():
    roles = assign(speaker("a", "uvwxyz") + speaker("b", "xxyyzz"), task="csi_e")
    assert (len(roles.enroll), roles.same_session) == (6, ())


def test_within_tests_only_the_sessions_that_enrolled():
    roles = assign(sessions="within", task="csi_e")
    assert {item.samples for item in roles.enroll} == {113, 114, 115}
    assert {item.session for item in roles.test} == {"c"}
    assert roles.same_session == roles.enrolled


def test_named_speakers_are_enrolled_and_a_claimed_one_leads_the_pool():
    assert assign(names=["s3", "s7"]).enrolled == ("s3", "s7")
    pool = assign(task="sv", names=["s7"]).enrolled
    assert (pool[0], len(set(pool))) == ("s7", 6)


def test_imposters_with_one_utterance_still_calibrate():
    roles = assign(speaker("a") + speaker("b") + [item for name in "wxyz" for item in speaker(name, "a")])
    assert [sum(item.speaker in "wxyz" for item in part) for part in (roles.calibrate, roles.test)] == [1, 3]


def test_given_roles_are_obeyed():
    corpus = MARKED + speaker("i", role="imposter") + speaker("unmarked")
    roles = assign(corpus, calibration_share=0)
    assert roles.enroll == [item for item in corpus if item.role == "enroll"]
    assert set(roles.test) == {item for item in corpus if item.role in ("test", "imposter")}


def test_a_closed_set_leaves_out_speakerguards_imposters_and_refuses_others():
    roles = assign(MARKED + speaker("i", prefix="Spk10_imposter/", role="imposter"), task="csi_e")
    assert {item.speaker for item in roles.test} == {"a", "b"}
    with pytest.raises(UserError, match="closed-set"):
        assign(MARKED + speaker("i", role="imposter"), task="csi_e")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "sv", "names": ["s1", "s2"], "speakers": 1}, "but 2 are named"),
        ({"names": ["s1", "nobody"]}, '"nobody" cannot be enrolled'),
        ({"names": ["s1", "s2"], "background": ["s1"]}, '"s1" cannot be enrolled'),
        ({"speakers": 13}, "only 12 can be"),
        ({"speakers": 12}, "needs imposters"),
        ({"speakers": 1, "task": "csi_e"}, "at least 2"),
        ({"utterances_each": 15}, "17 utterances or more"),
        ({"utterances": [replace(CORPUS[0], speaker=None)]}, "needs each utterance's speaker"),
        ({"utterances": MARKED, "background": ["a"]}, '"a" trained the model'),
        ({"utterances": MARKED + speaker("c", role="test")}, "none to enroll"),
        ({"utterances": MARKED + speaker("c", role="enroll"), "task": "csi_e"}, "none to test"),
        ({"utterances": MARKED + speaker("a", role="imposter")}, "has the roles"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        assign(**options)


@pytest.mark.corpus
def test_only_readers_of_one_chapter_share_a_session_in_real_speech(librispeech):
    roles = assign(read_corpus(librispeech), task="csi_e", speakers=40, utterances_each=1)
    assert set(roles.same_session) == {"422", "777", "1919", "2078", "3000", "3081", "3170", "3576", "3853"}
