"""From the options to an ASDF study that is ready to run: everything checked and loaded, the cheapest first."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torch import Tensor

from asr_sr_bench.asdf.cases import Text
from asr_sr_bench.asdf.crossasr_files import folder_name
from asr_sr_bench.asdf.estimators import Estimator, build_estimator
from asr_sr_bench.asdf.schedule import Schedule
from asr_sr_bench.asdf.study import Study
from asr_sr_bench.asdf.transformations import Mutator, build_rule
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.callbacks.hearings import Cache
from asr_sr_bench.commands.asdf_options import TRANSFORMATIONS
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.selection import NO_DEFENSE, check_unused, single
from asr_sr_bench.commands.subjects import Subject, load_subjects
from asr_sr_bench.commands.vetting import Vetter, hears_again, source_mark
from asr_sr_bench.components import Spec, builtins
from asr_sr_bench.data.text import read_sentences
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.generation.words import content_words
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.panel import PanelModule
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.results.store import Store
from asr_sr_bench.voices.base import Voice


@dataclass(frozen=True)
class AsdfPlan:
    study: Study
    corpus: list[Text]
    module: PanelModule
    cache: Cache
    mutator: Mutator
    estimator: Estimator | None
    vetter: Vetter


def make_asdf_plan(options: BenchOptions) -> AsdfPlan:
    asdf, transformations = options.asdf, _transformations(options)
    require(set(options.defenses) <= {NO_DEFENSE}, "ASDF tests recognisers as they are. Remove defenses=.")
    _check_engines(options)
    corpus, set_aside = _corpus(options)
    check_unused("voice", [options.tts], options.voice)
    voice_spec = single("voice", options.tts, options.voice)
    subjects = _subjects(options)
    target = asdf.target and folder_name(asdf.target)
    require(not target or target in subjects, f"asdf.target={asdf.target} must be one of: {', '.join(subjects)}.")
    voice = voice_spec.build()
    require(isinstance(voice, Voice), f"{voice_spec.type} must subclass asr_sr_bench.voices.base.Voice.")
    study = Study(
        folder_name(options.tts),
        {name: subject.spec.options if subject.spec else {} for name, subject in subjects.items()},
        transformations,
        Schedule(asdf.iterations, asdf.time_budget, asdf.batch_size, options.seed),
        asdf.estimator,
        target,
        {"tts": options.tts, **voice_spec.options, "seed": options.seed},
        set_aside,
    )
    recognisers = {name: s.model for name, s in subjects.items() if isinstance(s.model, Recogniser)}
    store = Store(options.out)
    spoken = digest(voice_spec.identity, voice.fingerprint(), *filter(None, [source_mark(voice_spec)]))
    vetter, keys = Vetter(store), {}
    for name, subject in subjects.items():
        released, marked = digest(subject.identity), digest(subject.identity, *filter(None, [vetter.vet(subject).mark]))
        heard = _stored_transcripts(Cache(store, spoken, {name: released}), corpus, voice, recognisers[name])
        keys[name] = released if vetter.adopts(released, marked, partial(hears_again, heard)) else marked
    rules = {name: build_rule(name, asdf.language_model, asdf.examples, options.seed) for name in transformations}
    return AsdfPlan(
        study,
        corpus,
        PanelModule(voice, recognisers, asdf.retries),
        Cache(store, spoken, keys, asdf.retries),
        Mutator(rules, corpus),
        build_estimator(asdf.estimator, options.seed) if asdf.estimator else None,
        vetter,
    )


def _stored_transcripts(
    cache: Cache, corpus: Sequence[Text], voice: Voice, model: Recogniser
) -> Iterator[tuple[Recogniser, Tensor, str]]:
    (table,) = map(cache.store.known, cache.transcript_tables.values())
    for text in corpus if table else ():
        audio = cache.store.known(cache.speech_table).get(digest(text.text), {}).get("digest")
        if audio in table:
            saved = cache.read(audio)
            yield model, quantize(voice.speak(text.text)) if saved is None else saved, table[audio]["transcript"]


def _transformations(options: BenchOptions) -> tuple[str, ...]:
    choices = {**{name: (name,) for name in TRANSFORMATIONS}, "all": TRANSFORMATIONS, "none": ()}
    require(options.mutator in choices, f'Unknown mutator "{options.mutator}". Choose from: {", ".join(choices)}.')
    return choices[str(options.mutator)]


def _check_engines(options: BenchOptions) -> None:
    """All that we lack at once, since a config of ASDF's usually names several."""
    problems = []
    if options.tts not in builtins("voice") and "type" not in options.voice.get(options.tts, {}):
        problems.append(f'There is no voice "{options.tts}". Set tts= to one of: {", ".join(builtins("voice"))}.')
    known = {*builtins("model"), *options.model}
    names = [name for name in options.models if not (Path(name).suffix or "/" in name or Path(name).exists())]
    if lacking := [name for name in names if name not in known]:
        ours = [name for name in builtins("model") if _is_recogniser(Spec("model", name, name))]
        problems.append(
            f"There is no recogniser {', '.join(lacking)}. Set models= to two or more of: {', '.join(ours)}. Or run "
            f"your own program: model.{lacking[0]}.type=command model.{lacking[0]}.command=PROGRAM."
        )
    require(not problems, "\n".join(problems))


def _is_recogniser(spec: Spec) -> bool:
    return inspect.isclass(spec.factory) and issubclass(spec.factory, Recogniser)


def _corpus(options: BenchOptions) -> tuple[list[Text], dict[Text, str]]:
    """The texts to test, and the others with their reasons."""
    if options.texts is None:
        raise UserError("Set texts= to a file of sentences, one a line.")
    texts = [Text(sentence.id, sentence.text) for sentence in read_sentences(options.texts, options.limit)]
    set_aside = {
        text: "it has no content words" if text.words else "it has no words"
        for text in texts
        if not text.words or (options.asdf.needs_content and not content_words(text.text))
    }
    require(len(set_aside) < len(texts), f"No line of {options.texts} has content words. See asdf.needs_content.")
    return [text for text in texts if text not in set_aside], set_aside


def _subjects(options: BenchOptions) -> dict[str, Subject]:
    """By a name that can be a folder's, and that tells the members of a sweep apart."""
    subjects: dict[str, Subject] = {}
    for subject in load_subjects(options):
        require(isinstance(subject.model, Recogniser), f'"{subject.name}" is a speaker model, not a recogniser.')
        swept = [f"{key}={subject.spec.params[key]}" for key in subject.spec.swept] if subject.spec else []
        name = folder_name(" ".join([subject.name, *swept]))
        for other_name, other in subjects.items():
            require(other_name != name, f'Two recognisers would share the folder "{name}". Rename one.')
            require(
                other.identity != subject.identity,
                f'"{other_name}" and "{name}" are the same recogniser, so they cannot disagree. Remove one.',
            )
        subjects[name] = subject
    require(
        len(subjects) >= 2,
        f"ASDF compares two or more recognisers, and models= gives {len(subjects)}. Try models=[whisper,wav2vec2].",
    )
    return subjects
