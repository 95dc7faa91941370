"""From `models=` to the models under test."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from asr_sr_bench.checkpoints.checkpoint import Checkpoint, load_checkpoint, weights_digest
from asr_sr_bench.checkpoints.fine_tuned import GUARD_REPORT, RECORD, WEIGHTS, FineTuned
from asr_sr_bench.common.files import is_file
from asr_sr_bench.common.languages import described, known_language, names_for
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.detectors.base import DetectorModel
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.models.adapters import Adapter
from asr_sr_bench.models.base import Model, Recogniser, SpeakerModel
from asr_sr_bench.models.endpoint import Endpoint
from asr_sr_bench.models.formats.weights import load_weights, read_weights
from asr_sr_bench.models.own_weights import network_of, separate_copy
from asr_sr_bench.options.specs import ModelSpec
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.plugins.fingerprints import code_digest
from asr_sr_bench.voices.base import Voice

CHECKPOINT = "model.ckpt"


@dataclass(frozen=True)
class LoadedModel:
    """A model with all that is known of it.

    Attributes:
        name: as the user wrote it.
        identity: all that can change its outputs.
        spec: if it was given by name.
        own: the defenses that it was trained with.
        seen: the ids of the utterances that trained it, by the digest of their audio, where that is known.
        hashes: the spectral hashes of the same utterances, by which a converted copy is known.
        heard: the speakers who fine-tuned or hardened it.
        original: the name of the model that it was fine-tuned or hardened from.
        checkpoint: the one that it was read from, if any.
    """

    name: str
    model: Model
    identity: list[Any]
    spec: Spec | None = None
    own: tuple[Defense, ...] = ()
    seen: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    heard: Sequence[str] = ()
    original: str | None = None
    checkpoint: Checkpoint | None = None

    @property
    def speakers(self) -> Sequence[str]:
        """The speakers who trained the model, as far as it says. Those of its logits come first."""
        return tuple(dict.fromkeys([*getattr(self.model, "speakers", ()), *self.heard]))

    @property
    def speaker_model(self) -> SpeakerModel:
        assert isinstance(self.model, SpeakerModel)
        return self.model


def load_model(spec: ModelSpec) -> LoadedModel:
    component, trained = spec.resolved, spec.trained
    if component is None:
        loaded = _from_path(replace(spec, path=trained[1]) if trained else spec)
    else:
        loaded = _from_component(spec.name, component, spec.trust_code)
    if trained and trained[0].own_code:
        loaded = _with_weights(loaded, trained[1] / WEIGHTS)
    record = trained[0] if trained else _record_at_source(component)
    if record is None:
        return loaded
    return replace(loaded, seen=record.seen, hashes=record.sketches, heard=record.speakers, original=record.original)


def _record_at_source(component: Spec | None) -> FineTuned | None:
    """The record of a training, if the parameter `source` is a trained model's folder or a file in one."""
    source = component.params.get("source") if component else None
    if not source:
        return None
    path = Path(str(source)).expanduser()
    return FineTuned.find(path.parent if is_file(path) else path)


def _with_weights(loaded: LoadedModel, path: Path) -> LoadedModel:
    """A copy of the model with these weights. The original may be the same object, and be tested beside it."""
    model = separate_copy(loaded.model)
    load_weights(network_of(model), read_weights(path), path)
    return replace(loaded, model=model, identity=[*loaded.identity, model.fingerprint()])


def transcribes(spec: ModelSpec) -> bool:
    """Whether it may be a recogniser, as far as can be told without loading it."""
    component = spec.resolved
    return component is not None and not component.is_a(SpeakerModel, SpeakerModule, DetectorModel)


def stated_language(specs: Iterable[ModelSpec]) -> str | None:
    """The language that these models were given in their own parameters, if any was."""
    stated = {spec.name: language for spec in specs if (language := _own_language(spec.component))}
    first = next(iter(stated.values()), None)
    require(
        first is None or len(names_for(first, stated.values())) == len(stated),
        f"The models are given different languages ({', '.join(f'{name}: {own}' for name, own in stated.items())}). "
        "Set language= to the one that the references are in.",
    )
    return first


def _own_language(component: Spec | None) -> str | None:
    if component is None:
        return None
    if component.instance is not None:
        return known_language(getattr(component.instance, "settled_params", {}).get("language") or "")
    in_fields = Endpoint.language_in(component.params.get("fields", "")) if component.is_a(Endpoint) else None
    return in_fields or known_language(str(component.params.get("language") or ""))


def in_language(spec: ModelSpec, language: str | None) -> ModelSpec:
    """A recogniser that has a parameter `language` is told the run's, unless the user gave it one of its own."""
    component = spec.resolved
    if component is None or language is None:
        return spec
    own = _own_language(component)
    if own and names_for(language, [own]):
        return spec
    if own and component.instance is not None:
        raise UserError(
            f'The model "{spec.name}" was made for {described(own)}, but the run is in {described(language)}. Make it '
            f'with language="{language}".'
        )
    if "language" not in component.params:
        return spec
    # A fine-tuned folder only records the language that it was trained in.
    if spec.component and (own or component.params["language"] is not None):
        return spec
    told = replace(component, params=component.params | {"language": language})
    return replace(spec, component=told, path=spec.trained[1] if spec.trained else None)


def load_voice(spec: Spec) -> tuple[Voice, list[Any]]:
    """The voice, and all that can change its audio."""
    voice = spec.build_as(Voice)
    return voice, [spec.identity, voice.fingerprint(), *filter(None, [spec.source_mark])]


def needs_training(spec: Spec) -> bool:
    """Whether the model has no weights yet. A class that only inherits its constructor has nothing to learn."""
    if spec.instance is not None or "speakers" in spec.params:
        return False
    return spec.takes("speakers") and inspect.getattr_static(spec.factory, "__init__") is not SpeakerModel.__init__


def _from_component(name: str, spec: Spec, trust_code: bool) -> LoadedModel:
    require(
        not needs_training(spec),
        f'"{spec.name}" has no weights until it is trained. Run train.py models={spec.name}, then give bench.py the '
        "model.ckpt that it writes.",
    )
    model = spec.build(trust_code=trust_code)
    if isinstance(model, SpeakerModule):
        own = model.system.own
        identity = [type(model.model).__name__, code_digest(own)]
        return LoadedModel(name, model.model.eval(), identity, spec, own, model.seen, model.hashes)
    require(
        isinstance(model, SpeakerModel | Recogniser | DetectorModel),
        f'The model "{name}" is a {type(model).__name__}. It must subclass SpeakerModel or Recogniser, from '
        "asr_sr_bench.models.base, or be wrapped in an adapter: Embedder, Classifier or Transcriber.",
    )
    if isinstance(model, Adapter):  # known by what it wraps, whether that came from Python or from `source=`
        model.find_modules()
        return LoadedModel(name, model.eval(), [type(model).__name__, model.version], spec)
    return LoadedModel(name, model.eval(), [spec.identity, model.version, model.fingerprint()], spec)


def _from_path(spec: ModelSpec) -> LoadedModel:
    name, path = spec.name, Path(spec.path or spec.name).expanduser()
    require(
        path.exists(),
        f"The model {spec.path or name} does not exist. Give a checkpoint, a model's folder or a name from --help. "
        f"For a hub name, write models=mine model.mine.type=whisper model.mine.source={name}, with its own type.",
    )
    if (path / "store").is_dir() or (path / "recipe.txt").is_file() or (path / RECORD).is_file():
        path = _result_in(path, name)
    checkpoint = load_checkpoint(path, spec.trusted, spec.trust_code) if path.is_file() else None
    if checkpoint:
        return _from_checkpoint(name, checkpoint)
    from asr_sr_bench.models.foreign import open_foreign

    model = open_foreign(str(path), trust_code=spec.trust_code).eval()
    return LoadedModel(name, model, [type(model).__name__, model.version, model.fingerprint(), model.speakers])


def _result_in(folder: Path, name: str) -> Path:
    if (folder / CHECKPOINT).exists():
        return folder / CHECKPOINT
    require(
        not (folder / GUARD_REPORT).exists(),
        f"{name} holds no model, since its guard found no gain over the original. See {folder / GUARD_REPORT}.",
    )
    require(
        (folder / RECORD).is_file(),
        f"{name} holds no {CHECKPOINT}. If its training was cut short, run that command again.",
    )
    return folder


def _from_checkpoint(name: str, checkpoint: Checkpoint) -> LoadedModel:
    model, defenses = checkpoint.model, checkpoint.defenses
    identity = [checkpoint.spec.identity, model.fingerprint(), model.speakers, [d.identity for d in defenses]]
    weights = weights_digest(checkpoint.layers, checkpoint.files)
    if weights:
        identity.append(weights)
    seen, hashes = checkpoint.seen, checkpoint.hashes
    return LoadedModel(name, model, identity, own=checkpoint.layers, seen=seen, hashes=hashes, checkpoint=checkpoint)
