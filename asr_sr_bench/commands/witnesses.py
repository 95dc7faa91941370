"""The recognisers that help with generated tests and are not under test: the second opinion, and the guide."""

from collections.abc import Sequence

from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.selection import single
from asr_sr_bench.commands.subjects import Subject, needs_training
from asr_sr_bench.components import specs
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import Recogniser


def load_witnesses(options: BenchOptions, subjects: Sequence[Subject]) -> tuple[Subject | None, Subject | None]:
    """The second opinion and the guide. Each differs from the other, and from every model under test."""
    taken = [(f'"{subject.name}", which is under test', subject) for subject in subjects]
    second = _load(options, "second_opinion", taken)
    taken += [("the second opinion, which no search may ask", second)] if second else []
    return second, _load(options, "guide", taken)


def _load(options: BenchOptions, option: str, taken: Sequence[tuple[str, Subject]]) -> Subject | None:
    if not (name := getattr(options.generation, option)):
        return None
    try:
        if "/" in name and name not in options.model:
            (spec,) = specs("model", "whisper", {"source": name})
        else:
            spec = single("model", name, options.model)
        model = None if needs_training(spec) else spec.build(trust_code=options.trust_code)
    except UserError as error:
        raise UserError(f"generation.{option}={name}: {error}") from None
    if not isinstance(model, Recogniser):
        raise UserError(f"generation.{option}={name} is not a speech recogniser. Name one, or give null.")
    fingerprint = model.fingerprint()
    for role, other in taken:
        # Weights tell models apart; without any, only their parameters do.
        twins = type(other.model) is type(model) and other.model.fingerprint() == fingerprint
        alike = bool(model.state_dict()) or (other.spec is not None and other.spec.params == spec.params)
        require(
            not (twins and alike),
            f"generation.{option}={name} is the same recogniser as {role}. Name a stronger one, or give null.",
        )
    return Subject(name, model.eval(), [spec.identity, model.version, fingerprint], spec)
