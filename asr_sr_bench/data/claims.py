"""Whom each utterance claims to be, where several enrolled speakers are verified."""

from collections.abc import Sequence
from dataclasses import replace

from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.data.splits import by_id, in_turn, speakers_queues
from asr_sr_bench.data.utterance import Claim, Utterance


def true_claims(utterances: Sequence[Utterance]) -> dict[str, Claim]:
    """For each utterance's id, a claim to be its own speaker."""
    return {utterance.id: Claim(str(utterance.speaker), str(utterance.speaker), True) for utterance in utterances}


def false_claims(utterances: Sequence[Utterance], speakers: Sequence[str], seed: int) -> dict[str, Claim]:
    """For each utterance's id, a claim to be one of `speakers` who did not speak it.

    The speakers are claimed in rounds, each in a new random order, so that all are claimed about equally often.
    An utterance keeps its claim under any larger limit of `spread`.
    """
    claims: dict[str, Claim] = {}
    waiting: list[str] = []
    for utterance in in_turn(speakers_queues(utterances, seed)):
        if all(name == utterance.speaker for name in waiting):
            waiting += sorted(speakers, key=lambda name: derive_seed(seed, "claim", len(claims), name))
        claimed = next(name for name in waiting if name != utterance.speaker)
        waiting.remove(claimed)
        claims[utterance.id] = Claim(claimed, claimed, False)
    return claims


def as_trials(
    own: Sequence[Utterance], strangers: Sequence[Utterance], speakers: Sequence[str], seed: int
) -> list[Utterance]:
    """Target trials of `own` and non-target trials of `strangers`, sorted by id. An utterance may be among both."""
    trials = []
    for utterances, claims in ((own, true_claims(own)), (strangers, false_claims(strangers, speakers, seed))):
        trials += [replace(u, id=f"{u.id} as {claims[u.id].speaker}", claim=claims[u.id]) for u in utterances]
    return by_id(trials)
