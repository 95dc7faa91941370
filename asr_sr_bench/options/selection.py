"""From the names in the options to component specs."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from asr_sr_bench.channels.base import Chain, Channel
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require
from asr_sr_bench.plugins.components import MAX_SWEEP, Kind, Spec, builtins, specs, unknown

NO_DEFENSE = "none"


def named(kind: Kind, name: str, given: Mapping[str, Mapping[str, Any]]) -> list[Spec]:
    """The sweep of one built-in component, or of one that the options define."""
    if name not in builtins(kind) and "type" not in given.get(name, {}):
        raise unknown(kind, name, {*builtins(kind), *(key for key in given if "type" in given[key]), NO_DEFENSE})
    return specs(kind, name, given.get(name))


def single(kind: Kind, name: str, given: Mapping[str, Mapping[str, Any]]) -> Spec:
    first, *others = named(kind, name, given)
    require(not others, f"A list in {kind}.{name} is a sweep, which this command does not run. Give single values.")
    return first


def check_unused(kind: Kind, used: Iterable[str], given: Mapping[str, Mapping[str, Any]]) -> None:
    """Parameters of components that were not selected are allowed, as presets have them, but must still make sense."""
    for name in given.keys() - set(used):
        named(kind, name, given)


@dataclass(frozen=True)
class Combination:
    """One entry of `defenses=` or `channels=` with its parameters settled: averaged chains, each a sequence."""

    name: str
    chains: tuple[tuple[Spec, ...], ...]

    @property
    def specs(self) -> list[Spec]:
        return [spec for chain in self.chains for spec in chain]

    @property
    def identity(self) -> list[Any]:
        return [[spec.identity for spec in chain] for chain in self.chains]

    def build(self) -> tuple[tuple[Defense, ...], ...]:
        return tuple(tuple(spec.build_as(Defense) for spec in chain) for chain in self.chains)

    def build_channel(self) -> Chain | None:
        channels = [spec.build_as(Channel) for spec in self.specs]
        return Chain(channels) if channels else None


def combinations(entry: str, given: Mapping[str, Mapping[str, Any]], kind: Kind = "defense") -> list[Combination]:
    """The sweep of an entry such as `qt`, `qt+fc_o_k` or `qt/at`."""
    chains = [[name.strip() for name in chain.split("+") if name.strip() != NO_DEFENSE] for chain in entry.split("/")]
    require(kind == "defense" or len(chains) == 1, f'"{entry}": channels are not averaged. a+b runs two in sequence.')
    names = list(dict.fromkeys(itertools.chain(*chains)))
    sweep = list(itertools.islice(itertools.product(*(named(kind, n, given) for n in names)), MAX_SWEEP + 1))
    require(len(sweep) <= MAX_SWEEP, f'The sweep of {kind} "{entry}" has over {MAX_SWEEP} combinations.')
    settled = (dict(zip(names, chosen, strict=True)) for chosen in sweep)
    return [Combination(entry, tuple(tuple(spec[name] for name in chain) for chain in chains)) for spec in settled]
