"""From `augment=` to the layers that spoil training audio."""

from asr_sr_bench.channels.base import Chain
from asr_sr_bench.defenses.base import WAVEFORM, Defense
from asr_sr_bench.detectors.base import InputGuard
from asr_sr_bench.errors import require
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.pipeline.spoiling import Condition, Spoiler
from asr_sr_bench.training.setting_aside import GUARD
from asr_sr_bench.training.trainees import Trainee


def spoiler_of(trainee: Trainee) -> Spoiler | None:
    """What `augment=` names, if anything. An entry that is listed twice is met twice as often."""
    built: dict[str, Condition] = {}
    for entry in trainee.spec.augment:
        name = entry[0].name
        if name not in built:
            built[name] = Condition(name, tuple(_spoiling(severity, trainee) for severity in entry))
    return Spoiler([built[entry[0].name] for entry in trainee.spec.augment]) if built else None


def _spoiling(combination: Combination, trainee: Trainee) -> Defense | Chain:
    parts = combination.specs
    if parts[0].kind == "defense":
        defense = parts[0].build()
        changes_audio = defense.stage == WAVEFORM and not isinstance(defense, InputGuard)
        require(changes_audio, "augment must be a waveform defense that changes the audio.")
        return defense
    chain = combination.build_channel()
    assert chain is not None
    for part, channel in zip(parts, chain.channels, strict=True):
        channel.meet({utterance.id: utterance.speaker for utterance in trainee.utterances}, ())
        reason = "it leaves no speech" if channel.removes_speech else channel.lacks("craft")
        if any(utterance.split == GUARD for utterance in trainee.utterances):
            reason = reason or channel.lacks("judge")
        require(reason is None, f"augment={part.name} cannot be used: {reason}.")
    return chain
