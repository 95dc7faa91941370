"""Which speakers a pretrained model learns from, which its guard judges by, and which are left for a test."""

from collections.abc import Sequence
from dataclasses import replace

from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import by_speaker, share_of, shuffled
from asr_sr_bench.data.utterance import Utterance

GUARD = "guard"
"""The split that the guard judges by."""
_MOST_SPEAKERS = 40
_LEAST_RECORDINGS, _MOST_RECORDINGS = 16, 200
_SPEAKERS_FOR_TRIALS = 4  # two who set the threshold, and two who are judged at it


def speakers_to_hear(corpus: Sequence[Utterance], enrolls: bool) -> int | None:
    """Four in five, so that the rest are left for a test. None if the corpus has its own splits, or none to spare."""
    speakers = {utterance.speaker for utterance in corpus}
    if len(speakers) < 5 or None in speakers or any(utterance.split for utterance in corpus):
        return None
    count = len(speakers) * 4 // 5
    if enrolls and len(speakers) >= 2 * _SPEAKERS_FOR_TRIALS:
        return min(count, len(speakers) - _SPEAKERS_FOR_TRIALS)
    return count


def set_aside(utterances: Sequence[Utterance], share: float, seed: int, whole_speakers: bool) -> list[Utterance]:
    """With about this share of the training split, and never over half, moved to the guard's.

    It takes whole speakers where four or more are named, and otherwise recordings.
    """
    training = [utterance for utterance in utterances if utterance.split == "train"]
    groups = by_speaker(training)
    if not whole_speakers or "" in groups or len(groups) < 4:
        count = min(max(share_of(len(training), share), _LEAST_RECORDINGS), _MOST_RECORDINGS, len(training) // 2)
        ids = {utterance.id for utterance in shuffled(training, seed, GUARD)[:count]}
        return [replace(u, split=GUARD) if u.id in ids else u for u in utterances]
    wanted = min(max(share_of(len(groups), share), 2), _MOST_SPEAKERS)
    chosen: list[str] = []
    for name in order_speakers(training, seed)[::-1][: len(groups) // 2]:
        if len(chosen) < wanted or sum(len(groups[other]) for other in chosen) < _LEAST_RECORDINGS:
            chosen.append(name)
    return [replace(u, split=GUARD) if u.speaker in chosen and u.split != "test" else u for u in utterances]


def described(utterances: Sequence[Utterance]) -> str:
    """The guard's split in words, which say whether training hears the same speakers."""
    guarded = [utterance for utterance in utterances if utterance.split == GUARD]
    speakers = {utterance.speaker for utterance in guarded}
    if None in speakers or any(u.speaker in speakers for u in utterances if u.split == "train"):
        return f"{len(guarded)} recordings that are set aside, whose speakers the training may hear"
    return f"{len(speakers)} speakers who are set aside"
