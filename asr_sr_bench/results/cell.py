"""One row of a run's results, before it has any."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.tasks.catalog import BUILT_IN_MEASURES, TASKS
from asr_sr_bench.tasks.description import TaskDescription

NO_CHANNEL = "none"
_SPEAKERS = ("speaker", "claimed_speaker")
CELL_COLUMNS = {
    "model": "the model under test",
    "task": "what the system decides",
    "attack": "the attack or generator",
    "defense": "the defense or detector",
    "mode": "whether the attack was adaptive, non-adaptive or a transfer",
    "params": "every parameter of the cell, as JSON",
    "channel": "the condition that the audio crossed",
    "crafted_on": "the models that a transfer attack saw",
    "seed": "the cell's seed",
}
"""The columns that name a cell in every table, with their meanings."""
COLUMNS = tuple(CELL_COLUMNS)
_OF_MEASURES = {column for measure in BUILT_IN_MEASURES for column in measure.columns}
_TAKEN = {*Record.__annotations__, *_OF_MEASURES, *COLUMNS} - {*_SPEAKERS}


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
        control: it was not asked for, and is there to keep another cell honest.
        clean_list, heard_list: where a trial list's figures are stored, without the channel and with it.
        checks: where the checks for a detector's shortcuts are stored.
        perceptual_clips: on how many clips a grid takes PESQ and STOI of its attack's audio.
        built_in: the names of the defenses that its model was trained with, which are part of that model.
        terms: what else a gate's baseline must share with it: options by their names, and digests of audio or code
            under the words for a difference. None before store format 3.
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
    control: bool = False
    clean_list: str | None = None
    heard_list: str | None = None
    checks: str | None = None
    perceptual_clips: int | None = None
    terms: Mapping[str, Any] | None = None
    built_in: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Cell:
    """One (model, task, attack, channel, defense, mode) with all its parameters.

    Attributes:
        params: by full option name, such as "attack.pgd.steps". What looks like a secret is masked.
        key: cells with one key share their records, as the two modes do when no defense is added.
        items: the keys of its utterances, in order, each with the path of its clean audio ("" if it has none).
        swept: the names in `params` that were given as a list.
        crafted_on: in transfer mode, the models that the attack saw.
        about: by item, what its corpus says of it, such as its speaker.
        group_by: the names in `about` by which results are broken down.
        described: its task and measures, if they are more than the built-in task of that name.
        key_terms: the words and phrases whose errors are counted apart, from its transcripts as they are read. They
            are no part of its key.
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
    channel: str = NO_CHANNEL
    crafted_on: str = ""
    about: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    group_by: Sequence[str] = ()
    described: TaskDescription | None = None
    key_terms: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", masked(self.params))

    @property
    def declared(self) -> TaskDescription:
        """Its task and measures."""
        return self.described or TASKS[self.task]

    @property
    def language(self) -> str:
        """The language in which its transcripts are scored."""
        return str(self.params.get("language", ENGLISH))

    @property
    def table(self) -> str:
        return f"cells/{self.key}"

    @cached_property
    def perceptual_sample(self) -> frozenset[str]:
        """The items that get PESQ and STOI. Keys are digests, so the lowest are a simple random sample of them."""
        return frozenset(sorted(self.items)[: self.traits.perceptual_clips or 0])

    def label(self, kind: str) -> str:
        """The name of its "model", "attack", "channel" or "defense", with the values that a sweep gave it."""
        values = [f"{n.rsplit('.', 1)[1]}={self.params[n]}" for n in self.swept if n.startswith(f"{kind}.")]
        origin = [f"from {self.crafted_on}"] if kind == "attack" and self.crafted_on else []
        return " ".join([getattr(self, kind), *values, *origin])

    @property
    def portable_params(self) -> dict[str, Any]:
        """Its parameters as two runs may share them. A folder of noises may have moved, so only its name counts."""
        params = dict(self.params)
        for name, value in params.items():
            if name.endswith("source") and isinstance(value, str):
                params[name] = PurePath(value).name
        return params

    @property
    def setting(self) -> list[str]:
        """Its channel, if it has one, and its seed, if there are several."""
        channel = [f"channel {self.label('channel')}"] if self.channel != NO_CHANNEL else []
        return channel + ([f"seed {self.params['seed']}"] if "seed" in self.swept else [])

    @property
    def name(self) -> str:
        labels = [self.label("model"), self.task, self.label("attack"), self.label("defense"), self.mode]
        return " | ".join(labels + self.setting)

    @property
    def columns(self) -> Row:
        """The columns that all tables have."""
        names = {name: getattr(self, name) for name in ("model", "task", "attack", "defense", "mode")}
        setting = {"channel": self.channel, "crafted_on": self.crafted_on or None, "seed": self.params.get("seed")}
        swept = {name: self.params[name] for name in self.swept}
        return {**names, "params": json.dumps(self.params, ensure_ascii=False), **setting, **swept}

    def columns_of(self, item: str) -> Row:
        """What an item's record gains from the corpus. A column whose name is taken gets `group.` in front."""
        about, taken = self.about.get(item, {}), _TAKEN
        if self.described:
            taken = taken | {column for measure in self.described.estimated for column in measure.columns}
        wanted = [name for name in (*_SPEAKERS, *self.group_by) if name in about]
        return {f"group.{name}" if name in taken else name: about[name] for name in wanted}
