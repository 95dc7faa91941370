"""Which attacks reach a model in which ways, the controls that go with them, and why others cannot.

A route is a cell of the bare system. The plan repeats each under every defense.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.filters import FilterAttack
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import LONGEST_CLIP
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.models.base import Access
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.plugins.components import specs
from asr_sr_bench.studies.grid.axes import Attacker, Line
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.speaker import SpeakerTask

_HOW_TO_GET_CLIPS = "give a manifest with a row for each clip, with its path, start and end in seconds, and text"


def aim_of(attack: Attack, subject: Subject) -> Aim:
    """The run's aim as it applies to this attack. One waveform for all utterances can have only one target."""
    aim = subject.aim
    if attack.silences:
        return replace(aim, targeted=False, silence=True)
    identifies = issubclass(subject.task, SpeakerTask) and not subject.task.has_claims
    if isinstance(attack, Fitted) and aim.targeted and identifies:
        drawn = subject.speakers[derive_seed(aim.seed, "target") % len(subject.speakers)]
        return replace(aim, speaker=getattr(attack, "speaker", None) or drawn)
    return aim


def unusable(line: Line, subject: Subject) -> str | None:
    """Why the model cannot be judged behind this channel, if it cannot."""
    if line.chain.removes_speech and subject.task.needs_speech:
        return "it leaves no speech, so it needs task=hallucination"
    return line.lacks("judge")


def needs_clips(utterances: Sequence[Utterance]) -> str | None:
    """Why a part that takes only clips cannot have these utterances, and how to get clips. None if it can."""
    longest = max(utterances, key=lambda utterance: utterance.samples)
    if longest.samples <= LONGEST_CLIP:
        return None
    minutes = longest.samples / SAMPLE_RATE / 60
    way_out = f"{_HOW_TO_GET_CLIPS}, or set max_seconds={LONGEST_CLIP // SAMPLE_RATE} to leave such recordings out"
    return f"it needs short clips, and {longest.path} lasts {minutes:.0f} minutes; {way_out}"


def in_each_mode(route: GridCell, origins: Sequence[Sequence[Subject]]) -> Iterator[GridCell | str]:
    """The route in each mode that was asked for, or else the reason why it is left out.

    `origins` are the models and ensembles to craft on in transfer mode.
    """
    modes, attack = route.spec.modes, f"attack {route.attacker.spec.name}"
    direct = [mode for mode in modes if mode != "transfer"]
    where = f"{route.subject.name}, {attack}"
    channel = route.line and f"channel {route.line.mix.name}"
    if route.attacker.makes_spoofs and not route.subject.meets_spoofs:
        yield f"{where}: its task has no place for spoofs; use task=trials, or task=spoof for a detector"
        return
    if not route.attacks:
        yield from (replace(route, mode=mode) for mode in direct or ["non_adaptive"])
        return
    if route.line and route.line.chain.removes_speech:
        yield f"{where}, {channel}: no attack crosses it"
        return
    for mode in direct:
        if reason := _unfit(route, route.subject):
            yield f"{where}: {reason}"
        elif mode == "adaptive" and route.blindness:
            yield f"{where}, {channel}, adaptive: {route.blindness}"
        elif mode == "adaptive" or not route.attack.adaptive_only:
            yield replace(route, mode=mode)
        elif "adaptive" not in direct:  # where that runs, it covers the other mode too
            yield f"{attack}, mode non_adaptive: it is adaptive only"
    for origin in origins:
        transfer = replace(route, mode="transfer", surrogates=origin)
        reason = next(filter(None, (_unfit(route, surrogate) for surrogate in origin)), None)
        yield f"{where}, crafted on {transfer.origin}: {reason}" if reason else transfer


def with_controls(asked: Sequence[GridCell]) -> list[GridCell]:
    """The routes that were asked for, then the controls that are not among them."""
    routes = list(asked)
    for control in (control for route in asked if route.attacks for control in _controls(route)):
        if not any(_stands_for(route, control) for route in routes):
            routes.append(control)
    return routes


def _controls(route: GridCell) -> Iterator[GridCell]:
    attack = route.attack
    control = replace(route, mode="non_adaptive", surrogates=(), control=True)
    if route.line or isinstance(attack, FilterAttack):  # whose own cell holds no genuine speech
        yield replace(control, attacker=Attacker.of(specs("attack", "none")[0]))
    if route.line and route.mode == "adaptive" and not attack.adaptive_only:
        yield control
    if attack.control:
        yield replace(control, attacker=Attacker.of(specs("attack", *attack.control)[0]))
    elif (route.surrogates or isinstance(attack, Fitted)) and isinstance(attack.budget, LInf | L2):
        (spec,) = specs("attack", "random", {name: [value] for name, value in vars(attack.budget).items()})
        yield replace(control, attacker=Attacker.of(spec))


def _stands_for(route: GridCell, control: GridCell) -> bool:
    same = (route.attack, route.line, route.aim) == (control.attack, control.line, control.aim)
    return same and (route.mode == control.mode or not route.asks)


def _unfit(route: GridCell, subject: Subject) -> str | None:
    """Why the attack cannot be crafted on this model, whatever its defenses."""
    attack, task = route.attack, subject.task
    fitting = subject.fitting if route.attacker.fits else ()
    if reason := needs_clips([*subject.utterances, *fitting]):
        return f"{reason}, or set attacks=none to test whole recordings"
    if attack.silences and not task.declared.transcribes:
        return f"it silences a recogniser, and task={task.declared.name} has no transcripts"
    if attack.access > Access.DECISIONS and not task.has_loss():
        return f"the attack needs a loss, and task={task.declared.name} defines none; use kenansville"
    if reason := refusal(attack, subject.module.system, task.has_margin, route.aim.targeted):
        return reason
    if route.attacker.fits and len(subject.fitting) < 2:
        return "no utterances are left to fit it on; set limit=, add recordings, or replay a waveform with source="
    if isinstance(attack, FilterAttack) and not subject.filters.get(attack):
        return "no spoofs are left to fit it on; it needs several of each kind, in task=trials or (for malafide) spoof"
    if route.aim.speaker and route.aim.speaker not in subject.speakers:
        return f'its target "{route.aim.speaker}" is no speaker that the system knows'
    limit = getattr(subject.loaded.model, "max_loss_samples", None)
    longest = max([*subject.utterances, *fitting], key=lambda utterance: utterance.samples)
    if attack.access == Access.DECISIONS or limit is None or longest.samples + attack.added_samples <= limit:
        return None
    seconds = f"{(limit - attack.added_samples) / SAMPLE_RATE:g}"
    way_out = f"set max_seconds={seconds} to leave such clips out, or {_HOW_TO_GET_CLIPS}"
    return f"the model's loss covers {seconds} s, and {longest.path} is longer; {way_out}"
