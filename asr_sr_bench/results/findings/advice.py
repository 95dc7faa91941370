"""Commands that would tell more about a finding, or cure it. Each repeats the run's options, with a few changed."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from asr_sr_bench.common.launcher import program
from asr_sr_bench.plugins.components import config_texts
from asr_sr_bench.results.cell import NO_CHANNEL, Cell
from asr_sr_bench.results.findings.finding import Finding

FOLDER_VARIABLE = "$RUN"
"""Stands for the run's folder where that has no relative path, so that a card holds no path of its machine."""
AUDIO_VARIABLE = "$AUDIO"
"""Stands for the audio to harden on. The audit's own would leave no unheard clips to judge the result by."""
HARDENING_CONFIG = "config.harden.yaml"
"""An audit leaves this file if its model can be hardened. It has the options that may hold paths."""
_IN_PYTHON = "(an object in Python)"
_QUIETER = (0.05, 0.1, 0.25, 0.5)
_LONGER = 4
_GATE_OFF = {"gate.baseline": "null", "gate.require": "null", "gate.succeeds": "null", "gate.tolerance": "0"}


@dataclass(frozen=True)
class Adviser:
    """Writes commands for the run in one folder.

    Attributes:
        folder, config: as a command names them.
        options: those of the run.
        can_harden: whether its model is one that `preset=harden` takes.
    """

    folder: str
    config: str
    options: Mapping[str, Any]
    can_harden: bool = False

    @classmethod
    def of(cls, out: Path) -> Self | None:
        """A folder's adviser. None if no command can repeat its run, as when the model is an object in Python."""
        config = next((path for path in (out / "config.bench.yaml", out / "config.yaml") if path.exists()), None)
        if config is None or _IN_PYTHON in (text := config.read_text("utf-8")):
            return None
        folder = FOLDER_VARIABLE
        if out.resolve().is_relative_to(Path.cwd()):
            folder = shlex.quote(out.resolve().relative_to(Path.cwd()).as_posix())
        return cls(folder, f"{folder}/{config.name}", yaml.safe_load(text), (out / HARDENING_CONFIG).exists())

    def command_for(self, finding: Finding, cell: Cell) -> str | None:
        """A command that finds where a weakness begins, or that tries again what did not finish."""
        if finding.kind == "unfinished":
            return self._command({}, self.folder)
        if not finding.is_weakness or cell.traits.generated:
            return None
        if finding.kind == "condition" and (sweep := self._severities(cell)):
            return self._grid(cell, {"attacks": "none", **sweep}, "severities")
        radius = f"attack.{cell.attack}.epsilon"
        if finding.kind == "attack" and cell.traits.epsilon and radius in cell.params and not cell.crafted_on:
            quieter = [share * cell.traits.epsilon for share in _QUIETER]
            if budgets := [f"{epsilon:.2g}" for epsilon in quieter if epsilon >= 2**-15]:
                return self._grid(cell, {"attacks": cell.attack, radius: f"[{','.join(budgets)}]"}, "budgets")
        return None

    def longer_audit(self) -> str | None:
        """The same audit with more time and no limit on its clips."""
        minutes = self.options.get("audit", {}).get("minutes")
        if not minutes or self.options.get("gate", {}).get("baseline"):  # it would replace a card of before and after
            return None
        changes = {"audit.minutes": f"{_LONGER * minutes:g}"}
        if self.options.get("limit"):
            changes["limit"] = "null"
        return self._command(changes | self._without_gate(), self.folder)

    def hardening(self, weak: Sequence[Cell]) -> str | None:
        """One training against the channels and the bounded attacks of these cells, if there is any such."""
        on_speech = [cell for cell in weak if cell.declared.ranked]
        channels = dict.fromkeys(cell.channel for cell in on_speech if cell.channel != NO_CHANNEL)
        options = {"augment": f"[{','.join(channels)}]" if channels else "none", "adversarial": "none"}
        for cell in on_speech:
            if cell.traits.access == "gradients" and cell.traits.snr_db is not None:
                options |= {"adversarial": "pgd", "attack.pgd.snr_db": f"{cell.traits.snr_db:g}"}
            elif cell.traits.access == "gradients" and cell.traits.epsilon:
                options |= {"adversarial": "pgd", "attack.pgd.epsilon": f"{cell.traits.epsilon:g}"}
        if not self.can_harden or set(options.values()) == {"none"}:
            return None
        start = f"{program('train')} config={self.folder}/{HARDENING_CONFIG} data.root={AUDIO_VARIABLE}"
        return f"{start} {_words(options)} out={self.folder}/hard"

    def audit_hardened(self) -> str:
        """The same audit of what `hardening` leaves, with this one as its baseline."""
        start = f"{program('bench')} config={self.config} models={self.folder}/hard gate.baseline={self.folder}"
        unset = " gate.succeeds=null" if self.options.get("gate", {}).get("succeeds") else ""
        return f"{start}{unset} out={self.folder}/after"

    def _severities(self, cell: Cell) -> dict[str, str]:
        """The channel's sweep in preset=everyday, which has each built-in one from mild to harsh."""
        usual = yaml.safe_load(config_texts("preset", "bench")["everyday"])["channel"].get(cell.channel, {})
        sweeps = {f"channel.{cell.channel}.{name}": own for name, own in usual.items() if isinstance(own, list)}
        if all(name in cell.swept and len(self._given(name)) >= len(own) for name, own in sweeps.items()):
            return {}
        if any(_is_mildest(cell.params.get(name), own) for name, own in sweeps.items()):
            return {}  # the sweep could not show where the weakness begins
        return {name: f"[{','.join(map(str, own))}]" for name, own in sweeps.items()}

    def _given(self, option: str) -> list[Any]:
        kind, name, parameter = option.split(".")
        return list(self.options[kind][name][parameter])

    def _grid(self, cell: Cell, changes: Mapping[str, str], purpose: str) -> str:
        """The one cell, with these changes, in a folder of its own."""
        name = cell.channel if changes["attacks"] == "none" else cell.attack
        options = {"channels": cell.channel, "limit": str(len(cell.items)), **changes}
        if self.options.get("audit", {}).get("minutes"):
            options["audit.minutes"] = "null"
        return self._command(options | self._without_gate(), f"{self.folder}/{shlex.quote(f'{name}-{purpose}')}")

    def _without_gate(self) -> dict[str, str]:
        gate = self.options.get("gate", {})
        return _GATE_OFF if gate.get("baseline") or gate.get("require") else {}

    def _command(self, changes: Mapping[str, str], out: str) -> str:
        return " ".join(filter(None, [program("bench"), f"config={self.config}", _words(changes), f"out={out}"]))


def _is_mildest(setting: Any, sweep: Sequence[Any]) -> bool:
    """Whether no value of a sweep from mild to harsh is milder than this setting."""
    if not isinstance(setting, int | float) or not isinstance(sweep[0], int | float):
        return setting == sweep[0]
    return (setting - sweep[0]) * (sweep[-1] - sweep[0]) <= 0


def _words(options: Mapping[str, str]) -> str:
    return shlex.join(f"{name}={value}" for name, value in options.items())
