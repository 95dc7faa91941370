"""Seeded choices among utterances. Each depends on the seed and the ids alone, not on order or location."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require


def shuffled(utterances: Iterable[Utterance], seed: int, purpose: str) -> list[Utterance]:
    """In a random order that is independent of the order for any other `purpose`."""
    return sorted(utterances, key=lambda utterance: (derive_seed(seed, purpose, utterance.id), utterance.id))


def by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Each speaker's utterances, in their order. Those with no speaker are under ""."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker or ""].append(utterance)
    return dict(groups)


def assign_splits(
    utterances: Sequence[Utterance], seed: int, test_share: float = 0.1, validation_share: float = 0.1
) -> list[Utterance]:
    """The utterances, sorted by id, with each speaker's divided into train, validation and test.

    A share above 0 gives a speaker at least one utterance, test first, as long as one is left to train on.
    Splits that the corpus gives are kept; if it has no validation split, one is taken from train. In such a corpus,
    utterances that have a role and no split (SpeakerGuard's Spk10 beside Spk251) stay without one.
    """
    require(
        test_share >= 0 and validation_share >= 0 and test_share + validation_share < 1,
        f"The test and validation shares must be at least 0 and add up to less than 1, got {test_share} and "
        f"{validation_share}.",
    )
    given = {utterance.split for utterance in utterances} - {None}
    chosen: dict[str, str] = {}
    for group in by_speaker(shuffled(utterances, seed, "split")).values():
        free = [item for item in group if item.split == "train" or (item.split is None and not (given and item.role))]
        total = len(free)
        for split, share in (("test", test_share), ("validation", validation_share)):
            if share > 0 and split not in given:
                count = min(max(1, int(total * share + 0.5)), max(len(free) - 1, 0))
                eligible = [item for item in free if split == "validation" or item.split is None]
                chosen |= {item.id: split for item in eligible[:count]}
                free = [item for item in free if item.id not in chosen]
        chosen |= {item.id: "train" for item in free}
    assigned = (replace(item, split=chosen.get(item.id, item.split)) for item in utterances)
    return sorted(assigned, key=lambda item: item.id)


def spread(
    utterances: Sequence[Utterance],
    limit: int | None,
    seed: int,
    usable: Callable[[list[Utterance]], list[Utterance]],
) -> list[Utterance]:
    """`limit` usable utterances (all if None or if there are fewer), taken from each speaker in turn, sorted by id.

    A larger limit contains a smaller one. `usable` sees only the utterances that are needed, and returns those to
    keep; one that it drops is replaced by the same speaker's next.
    """
    if limit is None:
        return sorted(usable(list(utterances)), key=lambda item: item.id)
    require(limit >= 1, f"limit must be at least 1, got {limit}.")
    queues = _queues(utterances, seed)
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
    return sorted(chosen, key=lambda item: item.id)


def spread_both(
    first: Sequence[Utterance],
    second: Sequence[Utterance],
    limit: int | None,
    seed: int,
    usable: Callable[[list[Utterance]], list[Utterance]],
) -> tuple[list[Utterance], list[Utterance]]:
    """As `spread`, with half of `limit` from each of two pools. What one pool lacks, the other makes up."""
    if limit is None:
        return spread(first, None, seed, usable), spread(second, None, seed, usable)

    def take(pool: Sequence[Utterance], count: int) -> list[Utterance]:
        return spread(pool, count, seed, usable) if count else []

    from_second = take(second, limit // 2)
    from_first = take(first, limit - len(from_second))
    if len(from_first) + len(from_second) < limit:
        from_second = take(second, limit - len(from_first))
    return from_first, from_second


def in_turn(utterances: Sequence[Utterance], seed: int) -> list[Utterance]:
    """The utterances in the order in which `spread` takes them as its limit grows."""
    return [utterance for turn in zip_longest(*_queues(utterances, seed)) for utterance in turn if utterance]


def _queues(utterances: Sequence[Utterance], seed: int) -> list[deque[Utterance]]:
    groups = by_speaker(shuffled(utterances, seed, "spread"))
    return [deque(groups[name]) for name in sorted(groups, key=lambda name: derive_seed(seed, "spread", name))]


def by_length(utterances: Sequence[Utterance], batch_size: int) -> list[list[Utterance]]:
    """Batches of neighbours in length, shortest first. Only the last may be smaller than `batch_size`."""
    require(batch_size >= 1, f"batch_size must be at least 1, got {batch_size}.")
    ordered = sorted(utterances, key=lambda item: (item.samples, item.id))
    return [ordered[start : start + batch_size] for start in range(0, len(ordered), batch_size)]
