"""Seeded choices among utterances. Each depends on the seed and the ids alone, not on order or location."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TypeVar

from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require

T = TypeVar("T")
Usable = Callable[[list[Utterance]], list[Utterance]]


def shuffled(utterances: Iterable[Utterance], seed: int, purpose: str) -> list[Utterance]:
    """The utterances in a random order, which is independent of their order for any other `purpose`."""
    return sorted(utterances, key=lambda utterance: (derive_seed(seed, purpose, utterance.id), utterance.id))


def by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Each speaker's utterances, in their order. Those with no speaker are under ""."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker or ""].append(utterance)
    return dict(groups)


def by_id(utterances: Iterable[Utterance]) -> list[Utterance]:
    return sorted(utterances, key=lambda utterance: utterance.id)


def in_turn(queues: Iterable[Iterable[T]]) -> list[T]:
    """The first of each queue, then the second of each, and so on. For example, `in_turn(["ab", "c"])` is a, c, b."""
    return [item for turn in zip_longest(*queues) for item in turn if item is not None]


def share_of(total: int, share: float) -> int:
    """The nearest count, and at least 1 for a share above 0. For example, `share_of(27, 0.1)` is 3."""
    return max(1, int(total * share + 0.5)) if share else 0


def assign_splits(
    utterances: Sequence[Utterance], seed: int, test_share: float = 0.1, validation_share: float = 0.1
) -> list[Utterance]:
    """The utterances, sorted by id, with each speaker's divided into train, validation and test.

    A share above 0 gives a speaker at least one utterance, test first, as long as one is left to train on.
    Splits that the corpus gives are kept; if it has no validation split, one is taken from train. In such a corpus,
    utterances that have a role and no split (SpeakerGuard's Spk10 beside Spk251) stay without one.
    """
    require(
        test_share + validation_share < 1,
        f"The test and validation shares must add up to less than 1, got {test_share} and {validation_share}.",
    )
    given = {utterance.split for utterance in utterances} - {None}
    chosen: dict[str, str] = {}
    for group in by_speaker(shuffled(utterances, seed, "split")).values():
        free = [item for item in group if item.split == "train" or (item.split is None and not (given and item.role))]
        total = len(free)
        for split, share in (("test", test_share), ("validation", validation_share)):
            if split not in given:
                count = min(share_of(total, share), max(len(free) - 1, 0))
                eligible = [item for item in free if split == "validation" or item.split is None]
                chosen |= {item.id: split for item in eligible[:count]}
                free = [item for item in free if item.id not in chosen]
        chosen |= {item.id: "train" for item in free}
    return by_id(replace(item, split=chosen.get(item.id, item.split)) for item in utterances)


def spread(utterances: Sequence[Utterance], limit: int | None, seed: int, usable: Usable) -> list[Utterance]:
    """`limit` usable utterances (all if None or if there are fewer), taken from each speaker in turn, sorted by id.

    A larger limit contains a smaller one. `usable` sees only the utterances that are needed, and returns those to
    keep; one that it drops is replaced by the same speaker's next.
    """
    if limit is None:
        return by_id(usable(list(utterances)))
    queues = speakers_queues(utterances, seed)
    chosen: list[Utterance] = []
    waiting: list[deque[Utterance]] = []  # the speakers who have yet to give an utterance in this round
    while len(chosen) < limit and (waiting := waiting or [queue for queue in queues if queue]):
        asked, later = waiting[: limit - len(chosen)], waiting[limit - len(chosen) :]
        candidates = [queue.popleft() for queue in asked]
        good = usable(list(candidates))
        chosen += good
        kept = {item.id for item in good}
        waiting = [queue for queue, item in zip(asked, candidates, strict=True) if queue and item.id not in kept]
        waiting += later
    return by_id(chosen)


def spread_both(
    first: Sequence[Utterance], second: Sequence[Utterance], limit: int | None, seed: int, usable: Usable
) -> tuple[list[Utterance], list[Utterance]]:
    """As `spread`, with half of `limit` from each of two pools. What one pool lacks, the other makes up."""
    if limit is None:
        return spread(first, None, seed, usable), spread(second, None, seed, usable)
    from_second = spread(second, limit // 2, seed, usable)
    from_first = spread(first, limit - len(from_second), seed, usable)
    if len(from_first) + len(from_second) < limit:
        from_second = spread(second, limit - len(from_first), seed, usable)
    return from_first, from_second


def speakers_queues(utterances: Sequence[Utterance], seed: int) -> list[deque[Utterance]]:
    """A queue for each speaker. `spread` takes the utterances of these in turn as its limit grows."""
    groups = by_speaker(shuffled(utterances, seed, "spread"))
    return [deque(groups[name]) for name in sorted(groups, key=lambda name: derive_seed(seed, "spread", name))]


def by_length(utterances: Sequence[Utterance], batch_size: int) -> list[list[Utterance]]:
    """Batches of neighbours in length, shortest first. Only the last may be smaller than `batch_size`."""
    require(batch_size >= 1, f"batch_size must be at least 1, got {batch_size}.")
    ordered = sorted(utterances, key=lambda item: (item.samples, item.id))
    return [ordered[start : start + batch_size] for start in range(0, len(ordered), batch_size)]
