"""Randomized smoothing (Cohen et al., 2019, arXiv:1902.02918)."""

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import WAVEFORM, Defense
from asr_sr_bench.errors import require


class Smooth(Defense):
    """Adds Gaussian noise that does not depend on the input. A system that has it decides by votes over the noise.

    Args:
        sigma: the noise's deviation; full scale is 1.
        votes: the draws behind one decision.
        alpha: the system abstains unless the leader is ahead at this level of significance.
        stage: where the noise is added. For a certificate, each stage before it `contracts` or is a `Level`.
    """

    randomized = True

    def __init__(self, sigma: float = 0.01, votes: int = 100, alpha: float = 0.001, stage: str = WAVEFORM) -> None:
        super().__init__()
        require(0 < sigma <= 10, f"sigma must be above 0 and at most 10, got {sigma}")
        require(0 < alpha < 0.5, f"alpha must lie between 0 and 0.5, got {alpha}")
        require(1 <= votes <= 100_000, f"votes must be from 1 to 100000, got {votes}")
        require(2 * 0.5**votes <= alpha, f"{votes} votes are too few for alpha={alpha}: it would always abstain")
        self.sigma, self.votes, self.alpha, self.stage = sigma, votes, alpha, stage

    def forward(self, batch: Batch) -> Batch:
        return batch.with_values(batch.values.add(batch.normal("smooth"), alpha=self.sigma)).masked()
