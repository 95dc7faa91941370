"""Random steps in a voice's embedding, each (rows, width)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asr_sr_bench.voices.base import Latent


@dataclass(frozen=True)
class Moves:
    latent: Latent
    random: np.random.Generator

    def pull(self, tokens: Sequence[int]) -> np.ndarray:
        """Of these tokens' rows or of one of them, towards other rows, their neighbours, the mean or GATAS's noise.

        Other rows are drawn most often: they are sounds that the voice can make, where noise mostly adds only damage.
        """
        embedding, random = self.latent.embedding, self.random
        rows = np.flatnonzero(np.isin(self.latent.owners, tokens))
        if random.random() < 0.5:
            rows = random.choice(rows, 1)
        targets = (
            embedding[random.integers(len(embedding), size=len(rows))],
            embedding[np.clip(rows + random.choice([-2, -1, 1, 2]), 0, len(embedding) - 1)],
            embedding.mean(axis=0),
            random.normal(embedding.mean(), embedding.std(), embedding[rows].shape),
        )
        target = targets[random.choice(len(targets), p=[0.45, 0.4, 0.05, 0.1])]
        step = np.zeros(embedding.shape)
        step[rows] = random.uniform(0.3, 1.0) * (target - embedding[rows])
        if random.random() < 0.25:  # in half of the channels, at the same length
            step *= np.sqrt(2) * (random.random(step.shape[1]) < 0.5)
        return step

    def trade(self, step: np.ndarray, change: np.ndarray, tokens: Sequence[int]) -> np.ndarray:
        """Some of `step`, in exchange for some of the change that these tokens have."""
        return 0.6 * step - 0.15 * change * np.isin(self.latent.owners, tokens)[:, None]

    def thin(self, change: np.ndarray) -> np.ndarray:
        """Rescales one changed row, mostly downwards: as a whole, or channel by channel."""
        sizes, random = np.linalg.norm(change, axis=1), self.random
        row = random.choice(len(sizes), p=sizes / sizes.sum())
        whole = random.random() < 0.5
        factors = random.choice([-1.0, -0.5, -0.2, 0.3]) if whole else random.choice([-0.6, 0.5], change.shape[1])
        step = np.zeros_like(change)
        step[row] = factors * change[row]
        return step
