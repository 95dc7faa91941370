"""One row of a run's results, before it has any."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from asr_sr_bench.masking import masked
from asr_sr_bench.records import Row


@dataclass(frozen=True)
class Traits:
    """What the self-checks and the report need to know of a cell's attack and system.

    Attributes:
        budget: in words; None if the attack has none, or if there is no attack.
        direct: the audio was crafted on the system that judges it.
        watched: each step's verdict was recorded.
        findings: the flags that the probes of the user's own parts raised.
        generated, latent, queries: a generator made the audio; in a voice's embedding; with at most so many.
        transformation: of an ASDF cell's texts.
    """

    access: str = "decisions"
    budget: str | None = None
    epsilon: float | None = None
    snr_db: float | None = None
    unbounded: bool = False
    direct: bool = False
    watched: bool = False
    randomized: bool = False
    note: str = ""
    findings: Sequence[str] = ()
    generated: bool = False
    latent: bool = False
    queries: int | None = None
    transformation: str | None = None


@dataclass(frozen=True, eq=False)
class Cell:
    """One (model, task, attack, defense, mode) with all its parameters.

    Attributes:
        params: by full option name, such as "attack.pgd.steps". What looks like a secret is masked.
        key: cells with one key share their records, as the two modes do when no defense is added.
        items: the keys of its utterances, in order, each with the path of its clean audio ("" if it has none).
        swept: the names in `params` that were given as a list.
    """

    model: str
    task: str
    attack: str
    defense: str
    mode: str
    params: dict[str, Any]
    key: str
    items: Mapping[str, str]
    swept: Sequence[str] = ()
    traits: Traits = field(default_factory=Traits)

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", masked(self.params))

    @property
    def table(self) -> str:
        return f"cells/{self.key}"

    def label(self, kind: str) -> str:
        """The name of its "model", "attack" or "defense", with the values that a sweep gave it."""
        values = [f"{n.rsplit('.', 1)[1]}={self.params[n]}" for n in self.swept if n.startswith(f"{kind}.")]
        return " ".join([getattr(self, kind), *values])

    @property
    def name(self) -> str:
        return " | ".join([self.label("model"), self.task, self.label("attack"), self.label("defense"), self.mode])

    @property
    def columns(self) -> Row:
        """The columns that both tables begin with."""
        names = {name: getattr(self, name) for name in ("model", "task", "attack", "defense", "mode")}
        return {**names, "params": json.dumps(self.params, ensure_ascii=False)}
