"""A ranking with its paired tests, and the few sentences that they allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from asr_sr_bench.measures import ACCURACY, Measure
from asr_sr_bench.results.certificates import budget_of, certified, coverage, unbroken
from asr_sr_bench.results.grouping import UNDEFENDED, group
from asr_sr_bench.results.leads import Lead, between_defenses
from asr_sr_bench.results.ranking import Ranking, Standing, rank
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, counted

_SPREADS = 3


@dataclass(frozen=True)
class Verdict:
    """What a ranking allows one to say. `seeds` are the same ranking at each seed of the run, this one included."""

    ranking: Ranking
    comparisons: list[Lead]
    seeds: Sequence[Ranking]

    @property
    def headline(self) -> str:
        """Its answer, the figures of the system that leads, and its remarks."""
        return " ".join(filter(None, [capital(self.answer), self._figures(), *self.remarks]))

    @property
    def answer(self) -> str:
        """Whether a defense helps, with no figure and no capital. Empty unless several have a place."""
        contenders, measure = self.ranking.contenders, self.ranking.measure
        if len(contenders) < 2:
            return ""
        if measure.higher_is_better and contenders[0].worst[measure].value == 0:
            return f"no defense holds: these attacks leave no {measure.title} at all to any system that has a place."
        rival = "going without" if self._rival.defense == UNDEFENDED else _named(self._rival)
        if self._winner is None and measure.balanced:  # it may still do clearly better on one kind of error
            return f"no defense is shown to do better than {rival} on all errors together ({measure.title})."
        if self._winner is None:
            return f"no defense is shown to do better than {rival}."
        return f"{_named(self._winner)} does clearly better than {rival}{_proviso(self.ranking, self._winner)}."

    @property
    def brief(self) -> str:
        """Its answer as a sentence that stands alone."""
        return self.answer and f"For {self.ranking.model} {self.ranking.condition}, {self.answer}"

    @property
    def remarks(self) -> list[str]:
        """What its table does not show: the bounds of a proof, and the spread over seeds."""
        return [*self._bounds(), *self._spread()]

    @property
    def _rival(self) -> Standing:
        """The system to beat: the undefended one, or else the runner-up."""
        contenders = self.ranking.contenders
        return next((standing for standing in contenders if standing.defense == UNDEFENDED), contenders[1])

    @property
    def _winner(self) -> Standing | None:
        """The best of those whose lead over the rival a paired test bears out."""
        ahead = {lead.first for lead in self.comparisons if lead.second == self._rival.defense and lead.holds}
        return next((standing for standing in self.ranking.contenders if standing.defense in ahead), None)

    def _figures(self) -> str:
        ranking, first = self.ranking, self.ranking.standings[0]
        if not any(standing.worst for standing in ranking.standings):
            return "There are no results to rank."
        if len(ranking.standings) == 1 and first.unfinished:
            return (
                f"Over the attacks that finished, the system has {self._rates(first.worst)}. "
                f"{', '.join(first.unfinished)} mostly ended in errors, so the true worst case may be worse."
            )
        if not ranking.contenders:
            return "No system has a place: none is shown to work on clean audio and to have met these attacks."
        leader = self._winner if self.answer and self._winner else first
        words = f"With {_named(leader)}, the system has {self._rates(leader.clean)} when clean"
        if ranking.attacked:
            words += f" and {self._rates(leader.worst)}{_proviso(ranking, leader) or ' under these attacks'}"
        return f"{words} ({counted(leader.errors, 'error')} left out)." if leader.errors else f"{words}."

    def _rates(self, rates: dict[Measure, Estimate]) -> str:
        first, *rest = (f"{rates[m].value:.1%} {m.title}" for m in self.ranking.measures if m in rates)
        return f"{first} ({', '.join(rest)})" if rest else first

    def _bounds(self) -> Iterator[str]:
        """For the system of which most is proved."""
        proved = [(result, standing) for standing in self.ranking.contenders for result in certified(standing.results)]
        if not proved:
            return
        result, standing = max(proved, key=lambda pair: pair[0].row["certified_accuracy"])
        least = result.row["certified_accuracy"]
        words = f"at least {least:.1%} of the decisions stay right within {budget_of(result)}, proved"
        if result.cell.traits.budget:
            most = unbroken(standing.results)
            words += f"; at most {most:.1%}, by attack"
            if most > standing.worst[ACCURACY].value + 1e-9:
                words += ", where an abstention is no break"
        yield f"With {_named(standing)}, {words}. {coverage(result)}"

    def _spread(self) -> Iterator[str]:
        measure, parts = self.ranking.measure, []
        by_defense = group((each for ranking in self.seeds for each in ranking.contenders), lambda each: each.defense)
        for standing in self.ranking.contenders[:_SPREADS]:
            figures = [each.worst[measure].value for each in by_defense[standing.defense]]
            ends = f"{min(figures):.1%} to {max(figures):.1%}"
            if len(figures) < len(self.seeds):
                ends += f", on {len(figures)} of them"
            parts.append(f"{fmean(figures):.1%} ({ends}) with {_named(standing)}")
        if parts and len(self.seeds) > 1:
            yield f"Over {len(self.seeds)} seeds, the mean {measure.title} and its range are {'; '.join(parts)}."


def verdicts(results: Sequence[CellResult]) -> list[Verdict]:
    """A verdict for each ranking.

    Example:
        print(verdicts(load_run("runs/grid").results)[0].headline)
    """
    rankings = rank(results)
    seeds = group(rankings, _unseeded)
    return [Verdict(ranking, between_defenses(ranking), seeds[_unseeded(ranking)]) for ranking in rankings]


def _unseeded(ranking: Ranking) -> tuple[str, ...]:
    cell = ranking.cell
    return cell.label("model"), cell.task, cell.label("channel"), ranking.budget


def _proviso(ranking: Ranking, standing: Standing) -> str:
    return " under non-adaptive attacks alone" if ranking.attacked and not standing.met_adaptive else ""


def _named(standing: Standing) -> str:
    return "no added defense" if standing.defense == UNDEFENDED else f"“{standing.defense}”"
