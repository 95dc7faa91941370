"""Which text is tested when: CrossASR++'s iterations, batches, budget and ranking, with ASDF's second round."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from asr_sr_bench.asdf.cases import CORPUS, Case, Text, Transcribed, Verdict, cross_reference
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import require

Hear = Callable[[Sequence[Text], float], Mapping[str, Transcribed]]
"""From distinct texts and the seconds left to transcripts by spoken text. It may stop early, once it has the first."""
Transform = Callable[[Sequence[Verdict]], list[Text]]
"""From the failed corpus texts of one iteration to new texts."""
Rank = Callable[[Sequence[Verdict], Sequence[Text]], list[Text]]
"""From all verdicts so far and a batch to that batch, likeliest failure first."""


@dataclass(frozen=True)
class Schedule:
    """How many texts are tested when.

    Attributes:
        time_budget: recorded seconds an iteration. The text during which they run out is the last.
        batch_size: corpus texts an iteration; all that remain if None.
    """

    iterations: int = 2
    time_budget: float | None = None
    batch_size: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Iteration:
    """One iteration's verdicts in the order of testing, and how many texts are still `waiting` after it."""

    verdicts: list[Verdict]
    waiting: int


def iterate(
    corpus: Sequence[Text], schedule: Schedule, hear: Hear, transform: Transform, rank: Rank | None = None
) -> Iterator[Iteration]:
    """Run the iterations. Texts made from one's failures open the next, and are never transformed again."""
    pool, size = list(corpus), schedule.batch_size or len(corpus)
    transformed: list[Text] = []
    history: list[Verdict] = []
    latest: list[Verdict] = []
    heard: dict[str, Transcribed] = {}
    for number in range(1, schedule.iterations + 1):
        transformed += transform([v for v in latest if v.text.transformation == CORPUS and v.label is Case.FAILED])
        batch, pool = pool[:size], pool[size:]
        if rank and batch and history:
            batch = rank(history, batch)
        latest = _within_budget([*transformed, *batch], schedule.time_budget or math.inf, hear, heard)
        history += latest
        pool += batch[max(0, len(latest) - len(transformed)) :]
        pool = sorted(pool, key=lambda text: derive_seed(schedule.seed, "pool", number, text.id))
        transformed = transformed[len(latest) :]
        yield Iteration(latest, len(pool) + len(transformed))


def _within_budget(queue: Sequence[Text], seconds: float, hear: Hear, heard: dict[str, Transcribed]) -> list[Verdict]:
    """The start of `queue` that the budget covers. Texts that were heard beyond it wait in `heard`, uncounted."""
    verdicts = []
    for place, text in enumerate(queue):
        if text.text not in heard:
            unheard: dict[str, Text] = {}
            for later in queue[place:]:
                if later.text not in heard:
                    unheard.setdefault(later.text, later)
            heard.update(hear(list(unheard.values()), seconds))
            require(
                text.text in heard, "No text was tested. Remove any trainer.limit_test_batches or spawning strategy."
            )
        verdicts.append(cross_reference(text, heard[text.text]))
        seconds -= heard[text.text].seconds
        if seconds <= 0:
            break
    return verdicts
