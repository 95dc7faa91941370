"""The files in which a run keeps all the scores of a list."""

import base64
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from asr_sr_bench.common.files import write_text
from asr_sr_bench.data.labels import NONTARGET, SPOOF, TARGET
from asr_sr_bench.metrics.scored import Scored


class ScoreFile(NamedTuple):
    """What `write_scores` wrote. Every attribute is (trials,)."""

    enrollments: np.ndarray
    tests: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        enrollments, tests, scores = np.array(path.read_text("utf-8").split(), dtype=object).reshape(-1, 3).T
        labels = path.with_suffix(".labelled").read_text("utf-8").split()[1::2]
        return cls(enrollments, tests, scores.astype(float), np.array(labels, dtype=object))

    @property
    def names(self) -> list[tuple[str, str]]:
        return list(zip(self.enrollments, self.tests, strict=True))

    def of_kind(self, kind: str) -> np.ndarray:
        """Whether each trial is a spoof of this kind."""
        return self.labels == _label_of(kind)


def write_scores(path: Path, names: Sequence[tuple[str, str]], trials: Scored) -> None:
    """Kaldi's `enroll test score`, line for line with the list, and beside it what its compute-eer reads."""
    labels, good = [TARGET, NONTARGET, *map(_label_of, trials.kinds)], ~np.isnan(trials.scores)
    scores = [f"{score:.9g}" for score in trials.scores[good].tolist()]
    lines = zip(compress(names, good), scores, strict=True)
    write_text(path, "".join(f"{as_word(claim)} {as_word(test)} {score}\n" for (claim, test), score in lines))
    labelled = zip(scores, trials.classes[good].tolist(), strict=True)
    write_text(path.with_suffix(".labelled"), "".join(f"{score} {labels[own]}\n" for score, own in labelled))


def _label_of(kind: str) -> str:
    return f"{SPOOF}:{as_word(kind)}"


def as_word(name: str) -> str:
    """A name as a score file has it, with no spaces."""
    return "_".join(name.split())


def packed(bits: np.ndarray) -> str:
    """One bit for each trial, in Base64.

    >>> unpacked(packed(np.array([True, False, True])), 3).tolist()
    [True, False, True]
    """
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def unpacked(text: str, trials: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8), count=trials).astype(bool)
