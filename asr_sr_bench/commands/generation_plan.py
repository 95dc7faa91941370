"""A run of test generators: which cells there are, which cannot apply and why, and the key of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

from torch import Tensor

from asr_sr_bench import evaluation
from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.selection import NO_DEFENSE, check_unused, named, single
from asr_sr_bench.commands.subjects import Subject, load_subjects
from asr_sr_bench.commands.vetting import Vetter, hears_again, source_mark
from asr_sr_bench.commands.witnesses import load_witnesses
from asr_sr_bench.components import Spec
from asr_sr_bench.data.text import read_sentences
from asr_sr_bench.errors import require
from asr_sr_bench.generation.base import Generator
from asr_sr_bench.generation.distances import SentenceEmbedder
from asr_sr_bench.generation.gatas import Evolution
from asr_sr_bench.generation.judging import Judge
from asr_sr_bench.generation.naturalness import load_predictor
from asr_sr_bench.generation.objectives import Thresholds
from asr_sr_bench.generation.words import content_words
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.generation import Line, Method, saved_audio
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.results.store import Cell, Store
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.voices.base import LatentVoice, Voice

VERSION = 2
"""Raise it when the same components start to give other test cases."""


@dataclass
class GenerationPlan:
    """Attributes:
    refused: what cannot apply, each with its reason.
    """

    lines: list[Line]
    voice: Voice
    judge: Judge
    vetter: Vetter
    work: list[tuple[Recogniser, list[Method]]] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        return [method.cell for _, methods in self.work for method in methods]


def make_plan(options: BenchOptions) -> GenerationPlan:
    """Check everything that can be checked before the work starts, the cheapest first."""
    _refuse_grid_options(options)
    assert options.texts is not None
    skip = options.generation.skip
    sentences = read_sentences(options.texts.expanduser(), options.limit and skip + options.limit)
    require(sentences[skip:], f"generation.skip={skip}, but {options.texts} has only {len(sentences)} sentences.")
    check_unused("attack", options.attacks, options.attack)
    check_unused("voice", [options.tts], options.voice)
    attack_specs = [spec for name in dict.fromkeys(options.attacks) for spec in named("attack", name, options.attack)]
    searchers = [(spec, _build_searcher(spec)) for spec in attack_specs]
    voice_spec = single("voice", options.tts, options.voice)
    subjects = load_subjects(options)
    for subject in subjects:
        require(
            isinstance(subject.model, Recogniser),
            f'"{subject.name}" is a speaker model, but texts= makes tests for speech recognisers. Use data.root.',
        )
    voice = voice_spec.build()
    require(isinstance(voice, Voice), f"{voice_spec.type} must subclass asr_sr_bench.voices.base.Voice.")
    spoken = [voice_spec.identity, voice.fingerprint(), *filter(None, [source_mark(voice_spec)])]
    lines = [Line(sentence, digest(sentence.id, sentence.text, spoken)) for sentence in sentences[skip:]]
    out = options.out.resolve()
    items = {line.key: str(out / line.reference) if content_words(line.sentence.text) else "" for line in lines}
    second_opinion, guide = load_witnesses(options, subjects)
    judge, judged = _judge(options, second_opinion)
    store = Store(options.out)
    plan = GenerationPlan(lines, voice, judge, Vetter(store))
    judge_mark, guide_mark = (helper and plan.vetter.vet(helper).mark for helper in (second_opinion, guide))
    for subject in subjects:
        methods, vetted = [], plan.vetter.vet(subject)
        system = System(subject.model, quirks={subject.model: vetted.findings.quirks})
        for spec, searcher in searchers:
            if reason := _refusal(searcher, system, voice, options):
                plan.refused.append(f"{subject.name}, attack {spec.name}: {reason}")
                continue
            build = partial(_method, options, subject, spec, searcher, voice_spec, judge, items, guide)
            marks = [vetted.mark, source_mark(spec), guide_mark if getattr(searcher, "takes_guide", False) else None]
            released = build(judged, [])
            marked = build([*judged, *filter(None, [judge_mark])], [mark for mark in marks if mark])
            heard = _stored_transcripts(store, released.cell, cast(Recogniser, subject.model), judge.witness)
            adopted = plan.vetter.adopts(released.cell.key, marked.cell.key, partial(hears_again, heard))
            methods.append(released if adopted else marked)
        if methods:
            plan.work.append((cast(Recogniser, subject.model), methods))
    require(plan.work, "No cell of this run can apply:" + "".join(f"\n  {line}" for line in plan.refused))
    return plan


def _stored_transcripts(
    store: Store, cell: Cell, model: Recogniser, second_opinion: Recogniser | None
) -> Iterator[tuple[Recogniser, Tensor, str]]:
    for record in store.records(cell):
        reference, test = (saved_audio(store.out / Path(record.get(name) or "")) for name in ("source", "audio"))
        asked = {"clean_prediction": (model, reference), "prediction": (model, test)}
        for column, (recogniser, audio) in {**asked, "second_opinion": (second_opinion, test)}.items():
            if recogniser is not None and audio is not None and column in record:
                yield recogniser, audio, record[column]


def _refuse_grid_options(options: BenchOptions) -> None:
    require(options.models, "models is empty. Name the recogniser to test, as in models=[whisper].")
    require(options.attacks, "attacks is empty. Name at least one generator, as in attacks=[gatas_fast].")
    problems = {
        "data.root": (options.data.root, "the audio is spoken from the sentences"),
        "defenses": (set(options.defenses) - {NO_DEFENSE}, "generated tests are for the bare recogniser"),
        "task": (options.task not in (None, "asr"), "the task is always asr"),
        "targeted": (options.targeted, "any change of meaning will do, so there is no target"),
        "max_seconds": (options.max_seconds, "every sentence is spoken whole"),
        "save_audio=false": (not options.save_audio, "each test case is judged from its saved file"),
    }
    for option, (given, reason) in problems.items():
        require(not given, f"{option} does not apply with texts=: {reason}. Remove one of the two options.")


def _build_searcher(spec: Spec) -> Generator | Attack:
    searcher = spec.build()
    require(
        isinstance(searcher, Generator | Attack),
        f"{spec.type} must subclass asr_sr_bench.generation.base.Generator or asr_sr_bench.attacks.base.Attack.",
    )
    return searcher


def _refusal(searcher: Generator | Attack, system: System, voice: Voice, options: BenchOptions) -> str | None:
    if isinstance(searcher, Attack):
        if searcher.needs_target:
            return "the attack needs a target, and generated tests have none"
        return evaluation.refusal(searcher, system, has_margin=False, targeted=False, max_queries=options.max_queries)
    if searcher.needs_latent and not isinstance(voice, LatentVoice):
        return f"it edits the voice's embedding, and {options.tts} has none; use tts=piper or tts=kokoro"
    return None


def _judge(options: BenchOptions, second_opinion: Subject | None) -> tuple[Judge, list[Any]]:
    """The judge, and all that can change its verdicts."""
    own = options.generation
    witness, heard_by = (
        (cast(Recogniser, second_opinion.model), second_opinion.identity) if second_opinion else (None, None)
    )
    embedder = SentenceEmbedder(own.embedding_model) if own.embedding_model else None
    predictor, thresholds = load_predictor(own.naturalness), Thresholds(own.max_overlap, own.min_pesq)
    identity = [Judge.version, heard_by, embedder and embedder.fingerprint(), predictor.name, own.padding]
    return Judge(thresholds, predictor, embedder, witness, own.padding), identity


def _method(
    options: BenchOptions,
    subject: Subject,
    spec: Spec,
    searcher: Generator | Attack,
    voice: Spec,
    judge: Judge,
    items: dict[str, str],
    guide: Subject | None,
    judged: list[Any],
    marks: Sequence[str],
) -> Method:
    own, generated = options.generation, isinstance(searcher, Generator)
    terms: dict[str, Any] = {"seed": options.seed, "max_queries": options.max_queries}
    terms |= {"generation.max_overlap": own.max_overlap, "generation.min_pesq": own.min_pesq}
    terms |= {} if generated else {"wer_threshold": options.wer_threshold}
    terms |= {"generation.sketch": True} if generated and own.sketch else {}
    guide = guide if getattr(searcher, "takes_guide", False) else None
    terms |= {"generation.guide": guide.name} if guide else {}
    predictor = judge.predictor.name if getattr(searcher, "needs_naturalness", False) else None
    search_key = digest(VERSION, evaluation.VERSION, subject.identity, spec.identity, options.seed, predictor, *marks)
    search_key = digest(search_key, guide.identity) if guide else search_key
    craft_key = digest(search_key, terms)
    parts = [part for part in (subject.spec, spec, voice) if part]
    judges = {f"generation.{name}": getattr(own, name) for name in ("second_opinion", "embedding_model", "padding")}
    evolved = searcher.population * searcher.generations if isinstance(searcher, Evolution) else None
    cell = Cell(
        subject.name,
        "asr",
        spec.name,
        NO_DEFENSE,
        "non_adaptive",
        params={"tts": voice.name} | {k: v for part in parts for k, v in part.options.items()} | terms | judges,
        key=digest(craft_key, judged),
        items=items,
        swept=[f"{part.kind}.{part.name}.{name}" for part in parts for name in part.swept],
        traits={
            "access": searcher.access.name.lower() if isinstance(searcher, Attack) else "decisions",
            **dict.fromkeys(("budget", "epsilon", "snr_db")),
            **dict.fromkeys(("unbounded", "direct", "watched", "randomized"), False),
            "generated": True,
            "latent": getattr(searcher, "needs_latent", False),
            "queries": evolved and min(evolved, options.max_queries or evolved),
            "note": f"success: a content word lost at PESQ >= {own.min_pesq:g}; naturalness by {judge.predictor.name}",
        },
    )
    helper = cast(Recogniser, guide.model) if guide else None
    aim = Aim(wer_threshold=options.wer_threshold, seed=options.seed)
    return Method(cell, searcher, search_key, craft_key, aim, options.max_queries, own.sketch, helper)
