"""How often the gate passes, fails or cannot tell, on simulated recognisers whose true error rates are known.

Some speakers and some clips are harder than others for every model, and each model has luck of its own with each clip,
which all cells share. Run `python scripts/gate_simulation.py`, which prints a Markdown table.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from asr_sr_bench.measures import WER
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.checks import Figure, Gate
from asr_sr_bench.results.comparison import Pairs
from asr_sr_bench.results.gate import judge_figures

SIZES = [(3, 3), (3, 12), (12, 120), (40, 40), (3, 201), (20, 200), (200, 200), (40, 400), (200, 1000)]
"""Speakers, and clips in all."""
CELLS = [1, 10, 100]
REPEATS = {"equal": 1000, "doubled": 200, "dead": 200}
"""For each candidate: as good as the baseline; with twice its WER of 10% in one cell; writing nothing."""


@dataclass(frozen=True)
class World:
    """A test set. `words` is (clips,), and `rates` is (clips, cells): each word's chance of an error."""

    words: np.ndarray
    rates: np.ndarray

    @classmethod
    def drawn(cls, generator: np.random.Generator, speakers: int, clips: int, cells: int) -> "World":
        words = generator.integers(5, 26, clips)
        hardness = generator.lognormal(0, 0.5, speakers)[np.arange(clips) % speakers] * generator.lognormal(
            0, 0.5, clips
        )
        wers = np.concatenate([[0.1], generator.uniform(0.03, 0.4, cells - 1)])
        return cls(words, np.outer(hardness / np.average(hardness, weights=words), wers))

    def errors(self, generator: np.random.Generator, model: str) -> np.ndarray:
        rates = self.rates * generator.gamma(10, 1 / 10, (len(self.words), 1))
        if model == "doubled":
            rates[:, 0] *= 2
        if model == "dead":
            rates[:] = 1
        return generator.binomial(self.words[:, None], rates.clip(max=1))


def outcomes(candidate: str, speakers: int, clips: int, cells: int, repeats: int) -> Counter[str]:
    """The gate's outcomes over so many test sets and pairs of models."""
    generator, found = np.random.default_rng([speakers, clips, cells]), Counter[str]()
    names = [Cell("model", "asr", "none", "none", "adaptive", {}, str(number), {}) for number in range(cells)]
    for _ in range(repeats):
        world = World.drawn(generator, speakers, clips, cells)
        before, after = world.errors(generator, "equal"), world.errors(generator, candidate)
        figures = [
            Figure(cell, "adversarial", WER, Pairs.of(old, new, world.words, np.arange(clips)))
            for cell, old, new in zip(names, before.T, after.T, strict=True)
        ]
        found[Gate(judge_figures(figures, tolerance=0.0)).outcome] += 1
    return found


def main() -> None:
    print("| Speakers | Clips | Cells | Equal: fails | Equal: cannot tell | Doubled: fails | Dead: passes |")
    print("|---:" * 7 + "|")
    for speakers, clips in SIZES:
        for cells in CELLS:
            equal, doubled, dead = (outcomes(name, speakers, clips, cells, n) for name, n in REPEATS.items())
            asked = [(equal, "failed"), (equal, "cannot tell"), (doubled, "failed"), (dead, "passed")]
            shares = " | ".join(f"{found[outcome] / found.total():.1%}" for found, outcome in asked)
            print(f"| {speakers} | {clips} | {cells} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
