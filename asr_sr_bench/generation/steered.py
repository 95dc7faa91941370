"""The search of `gatas_fast` for both thresholds, where the recogniser says how far each word leads its best rival.

A transcript shows nothing until a word is lost, and an edit that loses one at a blow uses up most of what PESQ allows.
Leads show every small step. So this search climbs: it keeps each edit that lowers the weakest words' leads by more
than the price of its damage, and by more than the doubt that it raises in the guide.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from asr_sr_bench.generation.base import SYNTHESES_A_QUERY, Brief, Oracle
from asr_sr_bench.generation.moves import Moves
from asr_sr_bench.generation.objectives import Candidate, damage
from asr_sr_bench.generation.sounds import Sound, share
from asr_sr_bench.hashing import derive_seed
from asr_sr_bench.metrics.words import content_words
from asr_sr_bench.voices.base import Latent

# Leads and costs are in nats.
_LOW_ENOUGH = -0.5  # a lower lead gains nothing
_LOST = 1.5  # gained when the transcript lacks the word
_FALSE_RIVAL = 0.2  # added each time that a rival wins and the word is still there, as with a homophone
_SAFE_LEAD = 2.0  # the guide doubts a word from here down
_MISHEARD = 2.0  # added to the doubt when the guide's lead is gone
_LIKELY_GAIN = 4.0  # from one edit, at most. A dearer one is dropped without a query
_LEAST_PRICE, _USUAL_PRICE, _MOST_PRICE = 0.8, 2.5, 8.0  # of one word's share of the damage that is allowed

_LEAST_PROMISE = 0.3
_OTHER_WORDS = 0.5  # how often each is tried beside the weakest


@dataclass(frozen=True, eq=False)
class _State:
    """Attributes:
    change: (rows, width), added to the embedding.
    used: the share of the allowed damage.
    """

    change: np.ndarray
    used: float
    leads: dict[str, float]
    lost: frozenset[str] = frozenset()
    doubt: float = 0.0


class SteeredSearch:
    """Attributes:
    vouched: the natural clip that loses the most words, of those in which any guide still hears them.
    _promise: for each sound, a running measure of what its edits have gained.
    """

    def __init__(self, brief: Brief, oracle: Oracle, latent: Latent, sounds: Sequence[Sound]) -> None:
        self._oracle, self._thresholds = oracle, brief.thresholds
        self._syntheses = int(SYNTHESES_A_QUERY * oracle.budget)
        self._guided = brief.guide is not None
        self._random = np.random.default_rng(derive_seed(brief.seed, "search"))
        self._moves = Moves(latent, self._random)
        tested = len(content_words(brief.text) - brief.misheard)
        self._needed = max(1, tested - math.floor(tested * brief.thresholds.max_overlap + 1e-9))
        unchanged = np.zeros(latent.embedding.shape)
        self._state = _State(unchanged, 0.0, oracle.leads(unchanged))
        self._safe = {word: min(lead, _SAFE_LEAD) for word, lead in oracle.guide_leads(unchanged).items()}
        heard = self._state.leads.keys() & (self._safe or self._state.leads).keys()
        self._sounds = [sound for sound in sounds if sound.word in heard]
        self._words = sorted({sound.word for sound in self._sounds})
        self._promise = np.ones(len(self._sounds))
        self._false_rivals = Counter[str]()
        self._price = _USUAL_PRICE
        self.vouched: Candidate | None = None

    def run(self) -> None:
        for _ in range(self._syntheses if self._sounds else 0):
            if self._done():
                return
            self._set_price()
            move = self._random.random()
            if self._state.change.any() and move < (0.5 if self._enough_lost() else 0.3):
                self._take(self._moves.thin(self._state.change), most_cost=0.0)
            elif self._enough_lost() or (self._state.lost and move < 0.5):
                self._trade()
            else:
                self._scout()

    def _done(self) -> bool:
        met = self.vouched is not None and self._thresholds.met(self.vouched.overlap, self.vouched.pesq)
        return met or self._oracle.syntheses >= self._syntheses

    def _enough_lost(self) -> bool:
        return len(self._state.lost) >= self._needed

    def _set_price(self) -> None:
        """Damage grows dearer while more is spent than the lost words and the next one may have, and else cheaper."""
        due = min(1.0, (len(self._state.lost) + 0.7) / self._needed)
        price = self._price * (1.02 if self._state.used > due else 0.99)
        self._price = min(max(price, _LEAST_PRICE), _MOST_PRICE if self._enough_lost() else _USUAL_PRICE)

    def _damage_cost(self, used: float) -> float:
        """What lies beyond the threshold counts twice."""
        return self._needed * self._price * (used + max(used - 1, 0.0))

    def _word_cost(self, state: _State, word: str) -> float:
        lead = max(state.leads[word], _LOW_ENOUGH)
        return min(lead, 0.0) - _LOST if word in state.lost else lead + _FALSE_RIVAL * self._false_rivals[word]

    def _weakest(self, state: _State) -> list[str]:
        return sorted(self._words, key=lambda word: self._word_cost(state, word))[: self._needed]

    def _cost(self, state: _State) -> float:
        words = sum(self._word_cost(state, word) for word in self._weakest(state))
        return words + self._damage_cost(state.used) + state.doubt

    def _pull(self, word: str) -> tuple[int, np.ndarray]:
        """One of the word's sounds, and a step in it."""
        chances = self._promise * [min(share(sound), 2.5) * (sound.word == word) for sound in self._sounds]
        index = self._random.choice(len(chances), p=chances / chances.sum())
        return index, self._moves.pull(self._sounds[index].tokens)

    def _scout(self) -> None:
        """Each word has its own lead, so one query tries a step in several. Those that tell are then tried alone."""
        now, wanted = self._state, self._weakest(self._state)
        words = [word for word in self._words if word not in now.lost]
        pulls = {word: self._pull(word) for word in words if word in wanted or self._random.random() < _OTHER_WORDS}
        if not pulls:
            return
        leads = self._oracle.leads((now.change + sum(step for _, step in pulls.values())).round(4))
        for word, (index, step) in sorted(pulls.items(), key=lambda pull: leads[pull[0]]):
            before = self._cost(self._state)
            to_beat = min(now.leads[word], max(now.leads[other] for other in wanted))
            if leads[word] < to_beat - 0.15 * (1 + abs(to_beat)):
                self._follow(step)
            gain = min(max(before - self._cost(self._state), 0.0), 1.5)
            self._promise[index] += (_LEAST_PROMISE + 4 * gain - self._promise[index]) / 4

    def _follow(self, step: np.ndarray) -> None:
        """A step that is too much is tried once more in part, and one that pays is carried on, by halves."""
        if self._done() or not (self._take(step) or self._take(step := 0.6 * step)):
            return
        while not self._done() and self._take(step := step / 2):
            pass

    def _trade(self) -> None:
        """Look for a cheaper way to lose a word."""
        now = self._state
        word = self._random.choice(sorted(now.lost.intersection(self._words)) or self._words)
        tokens = [token for sound in self._sounds if sound.word == word for token in sound.tokens]
        self._take(self._moves.trade(self._pull(word)[1], now.change, tokens), most_cost=0.0)

    def _take(self, step: np.ndarray, most_cost: float = _LIKELY_GAIN) -> bool:
        """Move by `step` if that costs less. The cheapest measures come first, and each may rule it out.

        Its damage must cost less than `most_cost` more.
        """
        now, oracle = self._state, self._oracle
        change, cost = (now.change + step).round(4), self._cost(now)
        used = damage(oracle.pesq(change)) / max(damage(self._thresholds.min_pesq), 1e-3)
        if self._damage_cost(used) - self._damage_cost(now.used) >= most_cost:
            return False
        leads = oracle.leads(change)
        hoped = _State(change, used, leads, now.lost | {word for word in self._words if leads[word] < 0})
        if not self._cost(hoped) < cost:
            return False
        heard = oracle.ask(change) if hoped.lost else None
        lost = heard.lost if heard else frozenset()
        self._false_rivals.update(word for word in self._words if leads[word] < _LOW_ENOUGH and word not in lost)
        new = replace(hoped, lost=lost, doubt=self._doubt(change))
        if heard and self._cost(new) < cost and new.doubt < _MISHEARD and self._would_be_best(heard):
            heard = oracle.ask(change, in_full=True)
            new = replace(new, lost=heard.lost)
            if self._would_be_best(heard):
                if self._guided and not oracle.vouched(heard):
                    return False
                self.vouched = heard
        if not self._cost(new) < cost:
            return False
        self._state = new
        return True

    def _doubt(self, change: np.ndarray) -> float:
        leads = self._oracle.guide_leads(change)
        return sum(
            max(safe - leads[word], 0.0) / 2 + _MISHEARD * (leads[word] < 0 < safe) for word, safe in self._safe.items()
        )

    def _would_be_best(self, heard: Candidate) -> bool:
        more = len(heard.lost) > (len(self.vouched.lost) if self.vouched else 0)
        return more and self._thresholds.natural(heard.pesq)
