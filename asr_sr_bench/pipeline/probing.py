"""Trying a user's own model or defense on a few clips, to see whether it behaves as it declares."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import judging
from asr_sr_bench.defenses.base import WAVEFORM, Defense, Gradient
from asr_sr_bench.detectors.base import DetectorModel, Hearing, InputGuard
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.adapters import Adapter, WrongOutput
from asr_sr_bench.models.base import Access, Model, Recogniser, SpeakerModel
from asr_sr_bench.system import System
from asr_sr_bench.system.chain import Quirks

CLIPS = 3
_SAME = 1e-4
"""Outputs that differ by under this share of their size are the same. Rounding in float32 stays well below it."""
_PROJECTIONS = 4
_DIFFERENCE_STEPS = (1e-3, 1e-4, 1e-5, 1e-2, 1e-6)
_SLOPE_TOLERANCE = 0.3
_FAINT = 1e-3

Part = Model | Defense


@dataclass(frozen=True)
class Answer:
    """What a part made of one clip, in a form that is small enough to store.

    Attributes:
        numbers: the size of its output, then a few fixed projections of it.
    """

    numbers: list[float]
    text: str = ""

    def matches(self, other: "Answer") -> bool:
        gaps = [abs(mine - theirs) for mine, theirs in zip(self.numbers, other.numbers, strict=True)]
        return self.text == other.text and max(gaps) <= _SAME * self.numbers[0]


@dataclass(frozen=True)
class Findings:
    """What the probe of one part found.

    Attributes:
        answers: by the clip's id. There are none for a part whose answers cannot be repeated.
        flags: those that the results get.
        notes: what was found and the way out, each to follow the part's name.
    """

    answers: dict[str, Answer] = field(default_factory=dict)
    quirks: Quirks = field(default_factory=Quirks)
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Output:
    values: Tensor
    text: str = ""

    @property
    def answer(self) -> Answer:
        values = self.values.detach().flatten().double().cpu()
        return Answer([values.norm().item(), *(_weights(len(values)).double() @ values).tolist()], self.text)


class _InFrontOf(DetectorModel):
    """A detector that reads a model, with that model, as one part that gives a number for each clip."""

    def __init__(self, guard: InputGuard, model: Model) -> None:
        super().__init__()
        self.guard, self.model = guard, model
        self.access, self.randomized = guard.access, guard.randomized or model.randomized

    def genuineness(self, features: Batch) -> Tensor:
        listen = System(self.model)
        return self.guard.measure(Hearing(features, listen(features), self.model, listen))


def is_users_own(part: Part) -> bool:
    """Whether our tests cannot vouch for it."""
    built_in = type(part).__module__.startswith("asr_sr_bench.")
    return not built_in or isinstance(part, Adapter) or getattr(part, "external", False)


def probe(part: Part, model: Model, clips: Sequence[Batch]) -> Findings:
    """Run `part`, which is `model` or a defense of it, on the first few of these single clips that it answers.

    Raises `UserError` for an adapter that gives a wrong kind of output, or fails on every clip.
    """
    if isinstance(part, InputGuard) and not isinstance(part, Model):
        part = _InFrontOf(part, model)
    device = clips[0].values.device
    gpus = [device] if device.type == "cuda" else []
    with judging(torch.nn.ModuleList([part, model]), device), torch.random.fork_rng(gpus):
        inputs, answers, notes = _answer_alone(part, model, clips)
        if not inputs:
            return Findings(notes=notes)
        again = [clip if part.randomized else clip.reseeded("again") for clip in inputs]
        repeatable = all(_gives(part, clip, [answers[clip.ids[0]]]) is not False for clip in again)
        external = getattr(part, "external", False)
        padding = not repeatable or not (external or _gives(part, _padded(inputs), list(answers.values())))
        gradient = _gradient(part, inputs[0], repeatable)
    quirks = Quirks(padding, random=not repeatable and not part.randomized, no_gradient=gradient == "none")
    flags = ("undeclared_random",) * quirks.random + ("wrong_gradient",) * (gradient == "wrong")
    notes += _explain(part, quirks, repeatable, gradient)
    return Findings(answers if repeatable else {}, quirks, flags, notes)


def ignores_the_end(detector: DetectorModel, clip: Batch) -> bool:
    """Whether its score of one clip stays as it is whatever replaces the last tenth, unlike the first half."""
    if detector.heard_samples or not is_users_own(detector):
        return clip.sizes[0] > (detector.heard_samples or math.inf)
    samples = clip.sizes[0]
    noise = clip.uniform("window") * clip.values.abs().max()

    def score(part: slice, replacement: Tensor) -> float:
        values = clip.values.clone()
        values[:, part] = replacement[:, part]
        return _outputs(detector, clip.with_values(values))[0].values.item()

    def hears(part: slice) -> bool:
        return any(score(part, other) != score(part, clip.values) for other in (noise, 0 * noise))

    with judging(detector, clip.values.device), suppress(Exception):  # the run records a clip that it fails on
        return not hears(slice(samples - samples // 10, None)) and hears(slice(samples // 2))
    return False


def _refuse_broken(errors: dict[str, Exception], clips: int) -> None:
    for name, error in errors.items():
        if isinstance(error, WrongOutput):
            raise UserError(f"On {name}, {error}") from error
    if len(errors) == clips:
        name, error = next(iter(errors.items()))
        cause = error if isinstance(error, UserError) else f"it raises {type(error).__name__}: {error}"
        raise UserError(f"The model answers none of the {clips} clips tried. On {name}, {cause}") from error


def _explain(part: Part, quirks: Quirks, repeatable: bool, gradient: str) -> tuple[str, ...]:
    notes, adapter = [], isinstance(part, Adapter)
    if not repeatable:
        remedy = "Set randomized = True and draw from the batch, as in batch.normal()"
        notes.append(
            "gives two outputs for one input, so it is run as a randomized part, one clip at a time, and its results "
            f"cannot be repeated. {'Look for dither, sampling or dropout that stays on' if adapter else remedy}"
        )
    elif quirks.padding and adapter:
        notes.append("depends on batch-mates or takes one clip at a time, so every clip is run alone, which is slower")
    elif quirks.padding:
        notes.append(
            "depends on padding or batch-mates, so every clip is run alone, which is slower. Use batch.lengths or "
            "batch.mask, and keep the padding at zero"
        )
    if quirks.no_gradient and isinstance(part, InputGuard):
        notes.append("passes no gradient, so attacks go by its scores, and may be weaker than they could be")
    elif quirks.no_gradient and isinstance(part, Defense):
        notes.append(
            "passes no gradient, so adaptive attacks use BPDA through it. Declare gradient = Gradient.IDENTITY"
        )
    elif quirks.no_gradient:
        remedy = "" if adapter else ". Declare access = Access.SCORES"
        notes.append(f"passes no gradient, so only attacks on scores or decisions apply{remedy}")
    elif gradient == "wrong":
        notes.append(
            "has a gradient that disagrees with finite differences, so gradient attacks may be too weak. Look for a "
            "detach() or a custom backward pass, and compare with a score-based attack"
        )
    return tuple(notes)


def _answer_alone(
    part: Part, model: Model, clips: Sequence[Batch]
) -> tuple[list[Batch], dict[str, Answer], tuple[str, ...]]:
    """The inputs that got a finite answer, those answers, and a note if one was not finite."""
    inputs, answers, notes, errors = list[Batch](), dict[str, Answer](), tuple[str, ...](), dict[str, Exception]()
    for clip in clips:
        try:
            prepared = _input_of(part, model, clip)
            (output,) = _outputs(part, prepared)
        except Exception as error:  # the run meets it again, and records it with its utterance and its traceback
            errors[clip.ids[0]] = error
            continue
        if output.values.isfinite().all():
            inputs.append(prepared)
            answers[clip.ids[0]] = output.answer
        else:
            notes = (f"gives NaN or an infinity on {clip.ids[0]}. Such clips count as errors; guard its arithmetic",)
        if len(inputs) == CLIPS:
            break
    if isinstance(part, Adapter):
        _refuse_broken(errors, len(clips))
    return inputs, answers, notes


def _input_of(part: Part, model: Model, clip: Batch) -> Batch:
    if isinstance(part, Defense) and part.stage != WAVEFORM:
        for name, stage in model.stages.items():
            clip = stage(clip)
            if name == part.stage:
                break
    return clip


def _outputs(part: Part, batch: Batch) -> list[_Output]:
    return _recognise(part, batch) if isinstance(part, Model) else _defend(part, batch)


def _defend(defense: Defense, batch: Batch) -> list[_Output]:
    """What it leaves on the padding is part of its output, since the next layer may read it."""
    output = defense(batch)
    spilled = output.values.masked_fill(output.mask, 0).flatten(1).abs().sum(dim=1)
    return [_Output(functional.pad(r.flatten(), (0, 1)) + s) for r, s in zip(output.rows(), spilled, strict=True)]


def _recognise(model: Model, audio: Batch) -> list[_Output]:
    encoded = model.encode(model.features(audio))
    if isinstance(model, SpeakerModel):
        embeddings = encoded.values[:, 0]
        scores = [] if model.classifier is None else [model.classifier(embeddings)]
        return [_Output(row) for row in torch.cat([embeddings, *scores], dim=1)]
    if not isinstance(model, Recogniser):
        return [_Output(row) for row in encoded.values]
    with torch.no_grad():
        texts = model.decode(encoded.with_values(encoded.values.detach()))
    numbers = torch.where(encoded.finite, 0.0, torch.nan)
    if model.access >= Access.SCORES:
        numbers = numbers + model.loss(encoded, [text or model.as_written("a") for text in texts])
    return [_Output(number[None], text) for number, text in zip(numbers, texts, strict=True)]


def _gives(part: Part, batch: Batch, expected: Sequence[Answer]) -> bool | None:
    """Whether the first rows get these answers; None if the part fails."""
    try:
        return all(one.matches(other.answer) for one, other in zip(expected, _outputs(part, batch), strict=False))
    except Exception:
        return None


def _padded(inputs: Sequence[Batch]) -> Batch:
    """All in one batch, beside two louder mates: one longer than all, and one with the length and id of the first."""
    rows = [single.values[0] for single in inputs]
    longest = max(rows, key=len)
    mate = torch.cat([longest, longest[: len(longest) // 2]]).flip(0)
    mates = [mate, mate[: len(rows[0])]]
    mates = [row if row.dim() > 1 else row * 0.99 / row.abs().max().clamp_min(1e-3) for row in mates]
    batch = Batch.of([*rows, *mates], [*(single.ids[0] for single in inputs), "longer mate", inputs[0].ids[0]])
    energies = [single.energy[0] for single in inputs if single.energy is not None]
    energy = Batch.of([*energies, *(energies[0].mean().expand(len(row)) for row in mates)]).values if energies else None
    return replace(batch, seeds=(*(single.seeds[0] for single in inputs), 0, 1), energy=energy)


def _gradient(part: Part, clip: Batch, repeatable: bool) -> str:
    """Whether the gradient of a fixed projection of the output is "none", "wrong", "right" or "undeclared"."""
    declared = part.access == Access.GRADIENTS if isinstance(part, Model) else part.gradient is Gradient.EXACT
    if not declared:
        return "undeclared"

    if isinstance(part, InputGuard):  # its score may be flat on clean audio, and attacks add noise
        clip = clip.with_values(clip.values + _FAINT * clip.uniform("probe"))

    def projected(values: Tensor) -> Tensor:
        output = _outputs(part, clip.with_values(values))[0].values.flatten().double()
        return _weights(len(output))[0].to(output) @ output

    try:
        with torch.enable_grad():
            leaf = clip.values.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(projected(leaf), leaf)
    except Exception:  # there is no graph, or the part refuses a tensor that wants one, as .numpy() does
        return "none"
    gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
    slope = gradient.double().norm()
    if slope == 0:
        return "none"
    if not repeatable:  # so no difference can be measured
        return "right"
    for share in _DIFFERENCE_STEPS:
        size = share * clip.values.norm()
        step = size * gradient / slope
        with suppress(Exception):
            measured = (projected(clip.values + step) - projected(clip.values - step)) / (2 * size)
            if abs(measured / slope - 1) < _SLOPE_TOLERANCE:
                return "right"
    return "wrong"


def _weights(size: int) -> Tensor:
    return torch.randn(_PROJECTIONS, size, generator=torch.Generator().manual_seed(0))
