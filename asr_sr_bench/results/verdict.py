"""A ranking with its paired tests, and the one sentence that they allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from asr_sr_bench.measures import ACCURACY, Measure
from asr_sr_bench.results.certificates import budget_of, certified, coverage, unbroken
from asr_sr_bench.results.grouping import UNDEFENDED, group
from asr_sr_bench.results.leads import Lead, between_defenses
from asr_sr_bench.results.ranking import Ranking, Standing, rank
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult

_SPREADS = 3


@dataclass(frozen=True)
class Verdict:
    ranking: Ranking
    comparisons: list[Lead]
    other_seeds: Sequence[Ranking] = ()

    @property
    def headline(self) -> str:
        """It claims a lead only where a paired test bears it out."""
        return self._sentence() + self._bounds() + self._spread()

    def _bounds(self) -> str:
        """For the system of which most is proved."""
        proved = [(result, s) for s in self.ranking.contenders for result in certified(s.results)]
        if not proved:
            return ""
        result, standing = max(proved, key=lambda pair: pair[0].row["certified_accuracy"])
        most = ""
        if result.cell.traits.budget:
            left = unbroken(standing.results)
            most = f"; at most {left:.1%}, by attack"
            most += ", where an abstention is no break" if left > standing.worst[ACCURACY].value + 1e-9 else ""
        return (
            f" With {_named(standing)}, at least {result.row['certified_accuracy']:.1%} of the decisions stay right "
            f"within {budget_of(result)}, proved{most}. {coverage(result)}"
        )

    def _spread(self) -> str:
        measure, rankings, parts = self.ranking.measure, [self.ranking, *self.other_seeds], []
        for standing in self.ranking.contenders[:_SPREADS] if self.other_seeds else ():
            figures = [s.worst[measure].value for r in rankings for s in r.contenders if s.defense == standing.defense]
            count = "" if len(figures) == len(rankings) else f", on {len(figures)} of them"
            parts.append(
                f"{fmean(figures):.1%} ({min(figures):.1%} to {max(figures):.1%}{count}) with {_named(standing)}"
            )
        return (
            f" Over {len(rankings)} seeds, the mean {measure.title} and its range are {'; '.join(parts)}."
            if parts
            else ""
        )

    def _sentence(self) -> str:
        ranking = self.ranking
        if not any(standing.worst for standing in ranking.standings):
            return "There are no results to rank."
        if len(ranking.standings) == 1 and ranking.standings[0].unfinished:
            (only,) = ranking.standings
            return (
                f"Over the attacks that finished, the system has {self._figures(only.worst)}. "
                f"{', '.join(only.unfinished)} mostly ended in errors, so the true worst case may be worse."
            )
        if not ranking.contenders:
            return "No system has a place: none is shown to work on clean audio and to have met these attacks."
        leader, *others = ranking.contenders
        if not ranking.attacked:
            return f"The best on clean audio is {self._figures(leader.clean)}{_errors(leader)}, with {_named(leader)}."
        if not others:
            clean = self._figures(leader.clean)
            return f"With {_named(leader)}, the system has {clean} when clean and {self._attacked(leader)}."
        if ranking.measure.higher_is_better and leader.worst[ranking.measure].value == 0:
            return f"No defense holds: these attacks leave no {ranking.measure.title} at all."
        return self._lead(leader, others)

    def _lead(self, leader: Standing, others: Sequence[Standing]) -> str:
        contenders, measure = self.ranking.contenders, self.ranking.measure
        verb, better = ("keeps", "more") if measure.higher_is_better else ("has", "less")
        rival = next((standing for standing in contenders if standing.defense == UNDEFENDED), others[0])
        ahead = {c.first for c in self.comparisons if c.second == rival.defense and c.clear and not c.caveat}
        best = next((standing for standing in contenders if standing.defense in ahead), None)
        if best:
            return (
                f"{_named(best)} {verb} {self._attacked(best)}, clearly {better} than the "
                f"{rival.worst[measure].value:.1%}{_errors(rival)} with {_named(rival)}."
            )
        if leader.defense == UNDEFENDED:
            whole = not any(standing.errors or standing.barred for standing in self.ranking.standings)
            does = "does" if whole else "is shown to do"
            return f"No defense {does} better than going without, which {verb} {self._attacked(leader)}."
        other = "going without" if rival.defense == UNDEFENDED else _named(rival)
        return f"{_named(leader)} {verb} {self._attacked(leader)}, and is not shown to beat {other}."

    def _figures(self, rates: dict[Measure, Estimate]) -> str:
        first, *rest = (f"{rates[m].value:.1%} {m.title}" for m in self.ranking.measures if m in rates)
        return f"{first} ({', '.join(rest)})" if rest else first

    def _attacked(self, standing: Standing) -> str:
        under = "under these attacks" if standing.met_adaptive else "under non-adaptive attacks alone"
        return f"{self._figures(standing.worst)} {under}{_errors(standing)}"


def verdicts(results: Sequence[CellResult]) -> list[Verdict]:
    """One for each ranking.

    Example:
        print(verdicts(load_run("runs/grid").results)[0].headline)
    """
    rankings = rank(results)
    seeded = group((ranking for ranking in rankings if "seed" in ranking.cell.swept), _unseeded)
    return [
        Verdict(ranking, between_defenses(ranking), [r for r in seeded.get(_unseeded(ranking), ()) if r is not ranking])
        for ranking in rankings
    ]


def _unseeded(ranking: Ranking) -> tuple[str, ...]:
    return ranking.cell.label("model"), ranking.task, ranking.cell.label("channel"), ranking.budget


def counted_errors(count: int) -> str:
    return f"{count} error{'s' if count != 1 else ''}"


def _errors(standing: Standing) -> str:
    return f" ({counted_errors(standing.errors)} left out)" if standing.errors else ""


def _named(standing: Standing) -> str:
    return "no added defense" if standing.defense == UNDEFENDED else f"“{standing.defense}”"
