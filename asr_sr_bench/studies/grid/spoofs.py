"""A grid's spoofs: those that it makes from its own clips, and those that it spares for filters to be fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from asr_sr_bench.attacks.filters import FilterAttack
from asr_sr_bench.attacks.spoofers import Spoofer
from asr_sr_bench.audio.excerpt import WHOLE
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.labels import SPOOF
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.splits import Usable, by_speaker, shuffled, spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.results.grouping import group
from asr_sr_bench.studies.artifacts import audio_path

Groups = dict[tuple[str, ...], list[Utterance]]
"""Spoofs, by what those that share a filter have in common."""


@dataclass(frozen=True)
class Spoofing:
    """What a grid's attacks ask of its spoofs."""

    attacks: Sequence[Spec] = ()

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        """Where a dry run makes its spoofs, since it may write nothing to the run's folder."""
        return TemporaryDirectory()

    @cached_property
    def spoofers(self) -> dict[str, tuple[Spec, Spoofer]]:
        """By the kind of spoof that each makes, which is its name with the values that a sweep gave it."""
        making = (spec for spec in self.attacks if spec.is_a(Spoofer))
        return {",".join([spec.name, *spec.swept_values]): (spec, spec.build()) for spec in making}

    @cached_property
    def filters(self) -> list[FilterAttack]:
        return [spec.build() for spec in self.attacks if spec.is_a(FilterAttack)]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(spoofer.note for _, spoofer in self.spoofers.values() if spoofer.note))

    def terms(self, options: BenchOptions) -> dict[str, Any]:
        """The options behind a cell's spoofs and costs, as its parameters have them."""
        wanted = options.spoofing.model_dump(mode="json", include={"priors", "costs", "asv_rates"}, exclude_none=True)
        terms = {f"spoofing.{name}": value for name, value in wanted.items()}
        for spec, _ in self.spoofers.values():
            terms |= {name: value for name, value in spec.options.items() if name not in spec.swept_options}
        return terms

    def made(
        self, genuine: Sequence[Utterance], options: BenchOptions, usable: Usable, most: int | None = None
    ) -> list[tuple[Utterance, Utterance]]:
        """Pairs of a genuine clip and a spoof that is made from it. The spoofs are saved in the run's folder."""
        folder = Path(self._scratch.name) if options.dry_run else options.out
        seed, pairs = options.data.seed, []
        for kind, (spec, spoofer) in self.spoofers.items():
            identity = replace(spec, params=spec.params | {"clips": None}).identity
            key = digest(identity, spec.source_mark, spoofer.fingerprint(), seed)
            for source in spread(genuine, min(spoofer.clips, most or spoofer.clips), seed, usable):
                path = folder / audio_path(f"{spec.name}-{key}", source)
                if not path.exists():
                    with torch.no_grad():
                        write_wav(path, spoofer.spoofed(load_batch([source]).reseeded(seed, "spoof")))
                pairs.append((source, _as_spoof(source, kind, path)))
        return pairs

    def spared(self, spoofs: Sequence[Utterance], seed: int) -> set[str]:
        """The ids of every second spoof of each kind and speaker, if there is a filter to fit."""
        if not self.filters:
            return set()
        kinds = group(shuffled(spoofs, seed, "filters"), lambda spoof: spoof.spoof).values()
        ordered = ([spoof for own in by_speaker(kind).values() for spoof in own] for kind in kinds)
        return {spoof.id for own in ordered for spoof in own[1::2]}

    def to_fit_on(
        self, tested: Sequence[Utterance], spare: Sequence[Utterance], seed: int, usable: Usable
    ) -> dict[FilterAttack, Groups]:
        """For each filter attack, the spare spoofs of each group that is tested, without copies of tested ones."""
        found: dict[FilterAttack, Groups] = {}
        for attack in self.filters:
            found[attack], spare_groups = {}, group(spare, attack.group)
            for name, own in group((u for u in tested if u.spoof), attack.group).items():
                screens = [Screen.of(own, "is tested")]
                others = spare_groups.get(name, []) if name else []
                fitting = spread(others, attack.fit_spoofs, seed, lambda some: admitted(usable(some), screens))  # noqa: B023
                if name and fitting:
                    found[attack][name] = fitting
        return found


def _as_spoof(source: Utterance, kind: str, path: Path) -> Utterance:
    columns = (*((name, value) for name, value in source.columns if name != SPOOF), (SPOOF, kind))
    unchecked = replace(source, samples=0, digest="", spectral_hash="", excerpt=WHOLE)
    return replace(unchecked, id=f"{source.id}.{kind}", path=path, spoof=kind, columns=columns)
