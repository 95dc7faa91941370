from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.data.splits import assign_splits, by_length, spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError


def corpus(*counts, prefix="", **fields):
    return [
        Utterance(f"{prefix}{speaker}/{n}", Path("here"), str(speaker), **fields)
        for speaker, count in enumerate(counts)
        for n in range(count)
    ]


def sizes(utterances):
    return tuple(sum(item.split == split for item in utterances) for split in ("train", "validation", "test"))


@pytest.mark.parametrize(("count", "expected"), [(1, (1, 0, 0)), (2, (1, 0, 1)), (3, (1, 1, 1)), (27, (21, 3, 3))])
def test_each_speaker_is_split_on_their_own(count, expected):
    assert sizes([item for item in assign_splits(corpus(count, 50), 0) if item.speaker == "0"]) == expected


def test_splits_follow_the_seed_and_not_order_place_or_other_speakers():
    def tested(utterances, seed):
        return [item.id for item in assign_splits(utterances, seed) if item.split == "test" and item.speaker == "0"]

    moved = [replace(item, path=Path("there")) for item in reversed(corpus(40, 9))]
    assert tested(corpus(40), 0) == tested(moved, 0) != tested(moved, 1)


def test_validation_is_held_out_of_train_and_never_out_of_a_given_test_set():
    test, enrolled = corpus(5, prefix="t", split="test"), corpus(4, prefix="u", role="enroll")
    assigned = assign_splits(corpus(20, split="train") + test + enrolled, 0)
    assert sizes(assigned) == (18, 2, 5)
    assert assigned[20:] == test + enrolled


def test_complete_given_splits_are_untouched():
    given_splits = corpus(9, split="train") + corpus(1, prefix="v", split="validation")
    assert assign_splits(given_splits, 0) == given_splits


def test_shares_that_leave_no_training_data_are_refused():
    with pytest.raises(UserError, match="less than 1"):
        assign_splits(corpus(5), 0, 0.5, 0.5)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.sets(st.integers(0, 24)), st.integers(1, 20))
def test_spread_is_even_nested_and_checks_no_more_than_it_needs(counts, bad_places, limit):
    utterances, seen = corpus(*counts), []
    good = [item for place, item in enumerate(utterances) if place not in bad_places]

    def usable(candidates):
        seen.extend(candidates)
        return [item for item in candidates if item in good]

    chosen = spread(utterances, limit, 0, usable)
    assert len(chosen) == min(limit, len(good))
    assert len(seen) == len(set(seen))
    assert set(seen) & set(good) == set(chosen)
    taken, available = Counter(item.speaker for item in chosen), Counter(item.speaker for item in good)
    assert all(taken[name] >= min(count, max(taken.values()) - 1) for name, count in available.items())
    assert set(chosen) <= set(spread(utterances[::-1], limit + 1, 0, usable))
    assert set(spread(utterances, None, 0, usable)) == set(good)


def test_batches_group_neighbours_in_length_whatever_the_order():
    utterances = [replace(item, samples=n) for item, n in zip(corpus(5), [9, 1, 5, 5, 2], strict=True)]
    assert [[item.id[-1] for item in batch] for batch in by_length(utterances, 3)] == [["1", "4", "2"], ["3", "0"]]
    assert by_length(utterances[::-1], 3) == by_length(utterances, 3)
