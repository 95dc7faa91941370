"""Which attacks reach a model in which ways, the controls that go with them, and why others cannot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.attacks.mute import Mute
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.models.base import Access
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.plugins.components import specs
from asr_sr_bench.studies.plans.axes import Attacker, Line, Route, Subject
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.speaker import SpeakerTask


@dataclass(frozen=True)
class Routes:
    """Finds the routes to one model.

    Attributes:
        origins: the models and ensembles to craft on in transfer mode.
        left_out: gains each reason.
    """

    subject: Subject
    modes: Sequence[str]
    lines: Sequence[Line | None]
    origins: Sequence[Sequence[Subject]]
    left_out: list[str]

    def of(self, attackers: Sequence[Attacker]) -> list[Route]:
        """Those that were asked for, then the controls that are not among them."""
        lines = [line for line in self.lines if self._usable(line)]
        asked = [route for attacker in attackers for line in lines for route in self._routes(attacker, line)]
        routes = asked.copy()
        for control in (control for route in asked for control in self._controls(route)):
            if not any(_stands_for(route, control) for route in routes):
                routes.append(control)
        return routes

    def _refuse(self, what: str, reason: str | None) -> bool:
        if reason:
            self.left_out.append(f"{self.subject.test_set.loaded.name}, {what}: {reason}")
        return bool(reason)

    def _usable(self, line: Line | None) -> bool:
        if line is None:
            return True
        wordless = line.chain.removes_speech and self.subject.test_set.task.needs_speech
        reason = "it leaves no speech, so it needs task=hallucination" if wordless else line.lacks("judge")
        return not self._refuse(f"channel {line.mix.name}", reason)

    def _routes(self, attacker: Attacker, line: Line | None) -> Iterator[Route]:
        attack, where = attacker.attack, f"attack {attacker.spec.name}"
        route = Route(attacker, self._aim(attacker), "non_adaptive", line)
        direct = [mode for mode in self.modes if mode != "transfer"]
        if isinstance(attack, NoAttack):
            yield from (replace(route, mode=mode) for mode in direct or ["non_adaptive"])
            return
        if (
            line
            and line.chain.removes_speech
            and self._refuse(f"{where}, channel {line.mix.name}", "no attack crosses it")
        ):
            return
        if direct and not self._refuse(where, _unfit(route, self.subject)):
            for mode in direct:
                if mode == "non_adaptive" and attack.adaptive_only:
                    if "adaptive" not in direct:  # where that runs, it covers the other mode too
                        self.left_out.append(f"{where}, mode non_adaptive: it is adaptive only")
                elif not (
                    line
                    and mode == "adaptive"
                    and self._refuse(f"{where}, channel {line.mix.name}, adaptive", blind_to(route))
                ):
                    yield replace(route, mode=mode)
        for origin in self.origins if "transfer" in self.modes else ():
            reason = next(filter(None, (_unfit(route, surrogate) for surrogate in origin)), None)
            if not self._refuse(f"{where}, crafted on {origin_name(origin)}", reason):
                yield replace(route, mode="transfer", surrogates=origin)

    def _aim(self, attacker: Attacker) -> Aim:
        """One waveform can have only one target, and `mute` has a goal of its own."""
        attack, aim, test_set = attacker.attack, self.subject.aim, self.subject.test_set
        if isinstance(attack, Mute):
            return replace(aim, targeted=False, silence=True)
        identifies = issubclass(test_set.task, SpeakerTask) and not test_set.task.has_claims
        if isinstance(attack, Fitted) and aim.targeted and identifies:
            speakers = list(test_set.enrolled or getattr(test_set.loaded.model, "speakers", ()))
            drawn = speakers[derive_seed(aim.seed, "target") % len(speakers)]
            return replace(aim, speaker=getattr(attack, "speaker", None) or drawn)
        return aim

    def _controls(self, route: Route) -> Iterator[Route]:
        attack, budget = route.attacker.attack, route.attacker.attack.budget
        control = replace(route, mode="non_adaptive", surrogates=(), control=True)
        if isinstance(attack, NoAttack):
            return
        if route.line:
            yield replace(control, attacker=Attacker.of(specs("attack", "none")[0]))
            if route.mode == "adaptive" and not attack.adaptive_only:
                yield control
        if isinstance(attack, Mute):
            given = {"type": "mute", "steps": 0, "epsilon": attack.epsilon, "seconds": attack.seconds}
            yield replace(control, attacker=Attacker.of(specs("attack", "random_prefix", given)[0]))
        elif (route.surrogates or isinstance(attack, Fitted)) and isinstance(budget, LInf | L2):
            (spec,) = specs("attack", "random", {name: [value] for name, value in vars(budget).items()})
            yield replace(control, attacker=Attacker.of(spec))


def _stands_for(route: Route, control: Route) -> bool:
    same = route.attacker.attack == control.attacker.attack and (route.line, route.aim) == (control.line, control.aim)
    return same and (route.mode == control.mode or (not route.attacker.attack.looks and not route.attacker.fits))


def origin_name(origin: Sequence[Subject]) -> str:
    return "+".join(surrogate.test_set.loaded.name for surrogate in origin)


def blind_to(route: Route) -> str | None:
    """Why the attack cannot be crafted through its channel, if it cannot."""
    if route.line and route.attacker.attack.access == Access.GRADIENTS and not route.line.chain.differentiable:
        return "no gradient passes the channel; use modes=non_adaptive, or an attack that needs scores"
    return route.line.lacks("craft") if route.line else None


def _unfit(route: Route, subject: Subject) -> str | None:
    """Why the attack cannot be crafted on this model, whatever its defenses."""
    attack, test_set = route.attacker.attack, subject.test_set
    task = test_set.task
    if isinstance(attack, Mute) and not task.declared.transcribes:
        return f"it silences a recogniser, and task={task.declared.name} has no transcripts"
    if attack.access > Access.DECISIONS and not task.has_loss():
        return f"the attack needs a loss, and task={task.declared.name} defines none; use kenansville"
    reason = refusal(attack, subject.bare.system, task.has_margin, route.aim.targeted)
    if reason:
        return reason
    if route.attacker.fits and (test_set.fitting is None or len(test_set.fitting.utterances) < 2):
        return "no utterances are left to fit it on; set limit=, add recordings, or replay a waveform with source="
    known = test_set.enrolled or getattr(test_set.loaded.model, "speakers", ())
    if route.aim.speaker and route.aim.speaker not in known:
        return f'its target "{route.aim.speaker}" is no speaker that the system knows'
    limit = getattr(test_set.loaded.model, "max_loss_samples", None)
    fitting = test_set.fitting.utterances if test_set.fitting and route.attacker.fits else []
    longest = max([*test_set.utterances, *fitting], key=lambda utterance: utterance.samples)
    added = attack.samples if isinstance(attack, Mute) else 0
    if attack.access == Access.DECISIONS or limit is None or longest.samples + added <= limit:
        return None
    seconds = f"{(limit - added) / SAMPLE_RATE:g}"
    return f"the model's loss covers {seconds} s, and {longest.path} is longer; set max_seconds={seconds}"
