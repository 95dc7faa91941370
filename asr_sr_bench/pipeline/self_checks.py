"""What the attacked system says of a search's result: the signs that more steps or finer audio would have done more."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from asr_sr_bench.attacks.base import Crafted
from asr_sr_bench.batch import Batch
from asr_sr_bench.decision import Decision
from asr_sr_bench.pipeline.refusals import decisions_of
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Goal, Loss, Task


@dataclass
class SelfChecks:
    """The checks of one batch, on one draw of the attacked system.

    Attributes:
        decisions: by id, the costly ones that were taken on the stored audio, if every draw gives the same.
    """

    system: System
    task: Task
    goal: Goal
    decisions: dict[str, Decision] = field(default_factory=dict)

    def columns(self, crafted: Crafted, transfers: bool) -> dict[str, list[float]]:
        """The margin, whether rounding cost a success, and whether one came late."""
        rounded = (crafted.audio.values != crafted.unrounded.values).any(dim=1).tolist()
        columns: dict[str, list[float]] = {}
        if self.goal.cheap:
            stored = self.system.ask(crafted.audio.reseeded("rounding"), self._met_and_margin)
            succeeded, columns["margin"] = [success for success, _ in stored], [margin for _, margin in stored]
        else:
            wanted = [changed or crafted.earlier is not None for changed in rounded]
            succeeded = self._ask(crafted.audio, wanted, self._met_and_remembered)
        if transfers:
            columns["broke_surrogate"] = list(map(float, succeeded))
        at_risk = [changed and not success for changed, success in zip(rounded, succeeded, strict=True)]
        columns["lost_in_rounding"] = list(map(float, self._ask(crafted.unrounded, at_risk, self._met)))
        if crafted.earlier is not None:
            early = self._ask(crafted.earlier, succeeded, self._met)
            columns["late_success"] = [float(now and not before) for now, before in zip(succeeded, early, strict=True)]
        return columns

    def _ask(self, audio: Batch, wanted: Sequence[bool], read: Callable[[Batch], list[bool]]) -> list[bool]:
        """False, with no query, for the rows that are not wanted."""
        some = audio.reseeded("rounding").select([row for row, want in enumerate(wanted) if want])
        verdicts = iter(self.system.ask(some, read) if some else ())
        return [want and next(verdicts) for want in wanted]

    def _met(self, output: Batch) -> list[bool]:
        return self.goal.met(output).tolist()

    def _met_and_margin(self, output: Batch) -> Iterable[tuple[bool, float]]:
        return zip(self._met(output), self.goal.loss(output, Loss("margin")).tolist(), strict=True)

    def _met_and_remembered(self, output: Batch) -> list[bool]:
        if not (self.system.randomized or self.system.channel):
            self.decisions.update(zip(output.ids, decisions_of(self.task, output), strict=True))
        return self._met(output)
