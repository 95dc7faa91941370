"""Which sounds the error-inducing terms are made of."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from asr_sr_bench.asdf.cases import Verdict
from asr_sr_bench.common.files import atomic
from asr_sr_bench.metrics.words import pronunciations


@dataclass(frozen=True)
class PhonemeCounts:
    """How often each phoneme occurs.

    Attributes:
        errors: in the error-inducing terms of the failed texts, once for each time that a term occurs in its text.
        occurrences: in all words of the determinable texts.
        unknown: the terms that the dictionary lacks, which neither count holds.
    """

    errors: Counter[str]
    occurrences: Counter[str]
    unknown: list[str]

    def rows(self) -> list[tuple[str, int, int, float]]:
        """Phoneme, errors, occurrences and their ratio, most errors first."""
        order = sorted(self.occurrences, key=lambda phoneme: (-self.errors[phoneme], phoneme))
        return [(p, self.errors[p], self.occurrences[p], self.errors[p] / self.occurrences[p]) for p in order]


def count_phonemes(verdicts: Iterable[Verdict]) -> PhonemeCounts:
    """The phonemes of the determinable texts. Each word counts with its first pronunciation."""
    counts = PhonemeCounts(Counter(), Counter(), [])
    for verdict in (verdict for verdict in verdicts if verdict.determinable):
        terms = verdict.terms
        for word in verdict.text.words:
            sound = next(iter(pronunciations(word)), ())
            counts.occurrences.update(sound)
            if word in terms:
                counts.errors.update(sound)
                if not sound and word not in counts.unknown:
                    counts.unknown.append(word)
    return counts


def draw_phonemes(counts: PhonemeCounts, path: Path) -> None:
    """Bars of errors, over bars of errors per occurrence, in the format of the path's suffix."""
    from matplotlib.figure import Figure

    rows = [row for row in counts.rows() if row[1]]
    figure = Figure(figsize=(11, 6))
    figure.subplots_adjust(left=0.07, right=0.99, top=0.93, bottom=0.09)
    if rows:
        names, errors, _, rates = zip(*rows, strict=True)
        above, below = figure.subplots(2)
        panels = ((above, errors, "errors"), (below, [100 * rate for rate in rates], "errors per 100 occurrences"))
        for axes, values, label in panels:
            axes.bar_label(axes.bar(names, values, color="#3b6ea5"), fmt="%.0f", fontsize=8)
            axes.set_ylabel(label)
            axes.margins(x=0.01, y=0.12)
            axes.tick_params(axis="x", labelsize=8)
            axes.yaxis.get_major_locator().set_params(integer=True)
            axes.spines[["top", "right"]].set_visible(False)
        above.set_title("Phonemes of the error-inducing terms")
        below.set_xlabel("phoneme (ARPAbet)")
    else:
        figure.text(0.5, 0.5, "No error-inducing term with a known pronunciation", ha="center")
    with atomic(path) as partial:
        figure.savefig(partial, format=path.suffix[1:], dpi=110)
