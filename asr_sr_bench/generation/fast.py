"""GATAS's objectives and latent space, searched with few queries: by the recogniser's leads, or by its transcripts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Literal, cast

import numpy as np

from asr_sr_bench.attacks.objective import QueriesSpent
from asr_sr_bench.generation.base import Brief, Found, Generator, Oracle
from asr_sr_bench.generation.blend_search import BlendSearch, BlendSettings
from asr_sr_bench.generation.objectives import Candidate, Thresholds, choose
from asr_sr_bench.generation.sounds import Sound, content_sounds, gaps
from asr_sr_bench.generation.spaces import ChosenBlend, Statistics, noise_embeddings
from asr_sr_bench.generation.steered import SteeredSearch
from asr_sr_bench.metrics.words import content_words
from asr_sr_bench.voices.base import LatentVoice


@dataclass(frozen=True, kw_only=True)
class GatasFast(Generator):
    """Attributes:
    queries: at most.
    goal: stop once both thresholds are met, or once one content word is lost.
    shrink_steps: bisections that weaken an edit which lost a word, one query each.
    directions: noise embeddings, from any of which a token may take its noise. GATAS has 1.
    noise: one mean and deviation for the whole embedding, or one for each of its channels.
    patience: the queries to go on for once a clip has met the goal, while the guide has vouched for none.

    The last four are for the search by transcripts alone.
    """

    queries: int = 500
    goal: Literal["thresholds", "one_word"] = "thresholds"
    shrink_steps: int = 3
    directions: int = 32
    noise: Statistics = "global"
    patience: int = 60

    needs_latent: ClassVar[bool] = True
    version: ClassVar[int] = 2

    def __post_init__(self) -> None:
        self._require_at_least(1, "queries", "directions")
        self._require_at_least(0, "shrink_steps", "patience")

    @property
    def takes_guide(self) -> bool:
        return True

    @property
    def takes_scores(self) -> bool:
        return self.goal == "thresholds"

    def search(self, brief: Brief) -> Found:
        if brief.leads and self.takes_scores:
            return self._steer(brief)
        space = ChosenBlend(*noise_embeddings(brief, self.noise, self.directions))
        oracle = Oracle(brief, space, self.queries)
        settings = BlendSettings(self.queries, self.goal, self.shrink_steps, self.directions, self.patience)
        search = BlendSearch(settings, brief, oracle, len(space.latent.tokens), _places(brief, space.latent.tokens))
        with suppress(QueriesSpent):
            search.run()
        front = oracle.front(lambda genome: {"kappa": genome.max(0).tolist(), "direction": genome.argmax(0).tolist()})
        best = search.vouched or _best_failure(oracle, brief.thresholds)
        return oracle.found(best, trace={"tokens": list(space.latent.tokens), "front": front})

    def _steer(self, brief: Brief) -> Found:
        latent = cast(LatentVoice, brief.voice).encode(brief.text)
        oracle = Oracle(
            brief, lambda change: latent.decode((latent.embedding + change).astype(np.float32)), self.queries
        )
        search = SteeredSearch(brief, oracle, latent, _places(brief, latent.tokens))
        with suppress(QueriesSpent):
            search.run()
        front = oracle.front(
            lambda change: {"change": np.sqrt(np.bincount(latent.owners, (change**2).sum(1))).tolist()}
        )
        best = search.vouched or _best_failure(oracle, brief.thresholds)
        return oracle.found(best, trace={"tokens": list(latent.tokens), "front": front})


def _places(brief: Brief, tokens: Sequence[str]) -> list[Sound]:
    """The gaps and sounds of the tested words; or every token, if none can be told to be theirs."""
    sounds = content_sounds(brief.text, cast(LatentVoice, brief.voice), tokens)
    sounds = [sound for sound in sounds if sound.word not in brief.misheard]
    any_word = min(content_words(brief.text) - brief.misheard)
    return [*gaps(sounds, tokens), *sounds] or [Sound(any_word, token, (index,)) for index, token in enumerate(tokens)]


def _best_failure(oracle: Oracle, thresholds: Thresholds) -> Candidate | None:
    failures = [entry for entry in oracle.archive if entry.lost and thresholds.natural(entry.pesq)]
    return failures[choose([entry.point for entry in failures], thresholds.point)] if failures else None
