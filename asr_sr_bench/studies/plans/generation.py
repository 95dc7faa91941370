"""Generated tests for recognisers: which cells there are, which cannot apply and why, and the key of each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from torch import nn

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.text import read_sentences
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.generation import listening
from asr_sr_bench.generation.base import Generator
from asr_sr_bench.generation.distances import SentenceEmbedder
from asr_sr_bench.generation.gatas import Evolution
from asr_sr_bench.generation.judging import Judge
from asr_sr_bench.generation.naturalness import load_predictor
from asr_sr_bench.generation.objectives import Thresholds
from asr_sr_bench.generation.ratings import keep_ratings, ratings_table, read_ratings
from asr_sr_bench.generation.sections import generation_sections
from asr_sr_bench.lightning_modules.work import Work, spoken
from asr_sr_bench.metrics.words import content_words
from asr_sr_bench.models.base import Access, Recogniser
from asr_sr_bench.options.selection import NO_DEFENSE
from asr_sr_bench.options.specs import ModelSpec
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.models import LoadedModel, load_model, load_voice, needs_training
from asr_sr_bench.session.session import say
from asr_sr_bench.studies.jobs.generation import Generation, Line, Method
from asr_sr_bench.studies.runner import Plan, Runner
from asr_sr_bench.studies.sentence_specs import GenerationSpec
from asr_sr_bench.system import System
from asr_sr_bench.tasks.transcription import TranscriptionTask
from asr_sr_bench.voices.base import LatentVoice

VERSION = 2
"""Raise it when the same components start to give other test cases."""


class GenerationPlan(Plan):
    def __init__(self, spec: GenerationSpec, store: Store) -> None:
        """Checks everything that can be checked before the work starts, the cheapest first."""
        super().__init__(store)
        self._spec, self._options = spec, spec.options
        skip, limit = spec.options.generation.skip, spec.options.limit
        conditions = listening.conditions_by_code(store.out)
        self._ratings = read_ratings(spec.options.generation.ratings, conditions, store.out)
        sentences = read_sentences(spec.texts, limit and skip + limit)
        require(sentences[skip:], f"generation.skip={skip}, but {spec.texts} has only {len(sentences)} sentences.")
        searchers = [(searcher, searcher.build_as(Generator, Attack)) for searcher in spec.searchers]
        models = [load_model(model) for model in spec.models]
        for loaded in models:
            require(
                isinstance(loaded.model, Recogniser),
                f'"{loaded.name}" is a speaker model, but texts= makes tests for speech recognisers. Use data.root.',
            )
        self._voice, voiced = load_voice(spec.voice)
        self._lines = [Line(sentence, digest(sentence.id, sentence.text, voiced)) for sentence in sentences[skip:]]
        out = store.out.resolve()
        self._items = {n.key: str(out / n.reference) if content_words(n.sentence.text) else "" for n in self._lines}
        taken = {f'"{loaded.name}", which is under test': loaded for loaded in models}
        second_opinion = _load_helper(spec.second_opinion, "second_opinion", taken)
        taken |= {"the second opinion, which no search may ask": second_opinion} if second_opinion else {}
        self._guide = _load_guide(spec, [searcher for _, searcher in searchers], taken)
        self._judge, self._judge_identity = _judge(spec, second_opinion)
        if second_opinion and (mark := self.vetter.vet(second_opinion).mark):
            self._judge_identity.append(mark)
        self._guide_mark = self.vetter.vet(self._guide).mark if self._guide else None
        self._generations = [self._generation(loaded, searchers) for loaded in models]
        self.cells = [method.cell for generation in self._generations for method in generation.methods]
        require(self.cells, "No cell of this run can apply:" + "".join(f"\n  {line}" for line in self.left_out))

    def run(self, runner: Runner) -> None:
        guide = self._guide.model if self._guide else None
        helpers: list[nn.Module | None] = [self._judge.second_opinion, self._judge.embedder, guide]
        for generation in self._generations:
            runner.run([generation.model, *filter(None, helpers)], generation.shares(self._lines))

    def works(self) -> list[Work]:
        works = [self._work(each.model, method) for each in self._generations for method in each.methods]
        return [work for work in works if work.count]

    def _work(self, model: Recogniser, method: Method) -> Work:
        """A method's work. That of a search is known only if its queries have a limit."""
        searcher, cap = method.searcher, method.max_queries
        speak = partial(spoken, self._voice, self._lines[0].sentence.text)
        work = Work(System(model), speak=speak, count=len(self.store.pending(method.cell)), at_most=True)
        if isinstance(searcher, Attack):
            return replace(work, decisions=3, gradients=min(searcher.looks, cap or searcher.looks))
        queries = method.cell.traits.queries or cap or getattr(searcher, "queries", 0)
        return replace(work, gradients=queries) if method.gradients else replace(work, decisions=queries)

    def sections(self, run: Run) -> list[Section]:
        own = self._options.generation
        sections = generation_sections(run, self._judge.thresholds, own.second_opinion)
        if own.listening_sentences:
            clips = listening.write_kit(run, own.listening_sentences)
            if clips:
                say(f"Give listeners {run.out / listening.PAGE} ({clips} clips). Keep {listening.KEY} from them.")
            else:
                say("There is no listening study, because no sentence has a test case from every method.")
        left_out = listening.unedited(run)
        ratings = [rating for rating in self._ratings if (rating.sentence, rating.condition) not in left_out]
        if self._ratings:
            keep_ratings(run.out, self._ratings)
        if ratings:
            table = ratings_table(ratings)
            write_csv(run.out / "opinion_scores.csv", ratings_table(ratings, numeric=True))
            say(f"Opinion scores are in {run.out / 'opinion_scores.csv'}.")
            text = (
                "Listeners' ratings from 1 to 5: how clean the sound is (technical), and how far it makes sense. "
                "Only sentences that were rated in every condition count."
            )
            sections.append(Section("Listening study", text, {"Opinion scores (mean ± standard deviation)": table}))
        return sections

    def _generation(self, loaded: LoadedModel, searchers: Sequence[tuple[Spec, Generator | Attack]]) -> Generation:
        methods, vetted = [], self.vetter.vet(loaded)
        system = System(loaded.model, quirks={loaded.model: vetted.findings.quirks})
        for spec, searcher in searchers:
            if reason := self._refusal(searcher, system):
                self.left_out.append(f"{loaded.name}, attack {spec.name}: {reason}")
            else:
                methods.append(self._method(loaded, system, vetted.mark, spec, searcher))
        return Generation(cast(Recogniser, loaded.model), methods, self._voice, self._judge, self.store)

    def _aids(self, searcher: Generator | Attack, system: System) -> tuple[LoadedModel | None, bool, bool]:
        """What a search has besides the answers: its guide, whether it has a sketch, and whether it has gradients."""
        own = self._options.generation
        if isinstance(searcher, Attack):
            return None, False, False
        if not searcher.takes_guide:
            return None, bool(own.sketch), False
        sketch = own.sketch is not False
        wanted = searcher.takes_gradients and (sketch if own.gradients is None else own.gradients)
        has_margins = cast(Recogniser, system.model).has_word_margins and system.access is Access.GRADIENTS
        return self._guide, sketch, wanted and has_margins and getattr(self._voice, "has_gradients", False)

    def _refusal(self, searcher: Generator | Attack, system: System) -> str | None:
        if isinstance(searcher, Attack):
            if searcher.needs_target:
                return "the attack needs a target, and generated tests have none"
            return refusal(searcher, system, False, False, self._options.max_queries)
        if searcher.needs_latent and not isinstance(self._voice, LatentVoice):
            return f"it edits the voice's embedding, and {self._spec.voice.name} has none; use tts=piper or tts=kokoro"
        return None

    def _method(
        self, loaded: LoadedModel, system: System, mark: str | None, spec: Spec, searcher: Generator | Attack
    ) -> Method:
        own, aim, cap, voice = self._options.generation, self._spec.aim, self._options.max_queries, self._spec.voice
        guide, sketch, gradients = self._aids(searcher, system)
        predictor = self._judge.predictor.name
        terms: dict[str, Any] = {"seed": aim.seed, "max_queries": cap}
        terms |= {"generation.max_overlap": own.max_overlap, "generation.min_pesq": own.min_pesq}
        if isinstance(searcher, Attack):
            terms["wer_threshold"] = aim.wer_threshold
        aids = {"sketch": sketch, "gradients": gradients, "guide": guide and guide.name}
        terms |= {f"generation.{name}": aid for name, aid in aids.items() if aid}

        steers = predictor if getattr(searcher, "needs_naturalness", False) else None
        marks = filter(None, [mark, spec.source_mark, guide and self._guide_mark])
        search_key = digest(VERSION, evaluation.VERSION, loaded.identity, spec.identity, aim.seed, steers, *marks)
        search_key = digest(search_key, guide.identity) if guide else search_key
        craft_key = digest(search_key, terms)

        parts = [part for part in (loaded.spec, spec, voice) if part]
        judges = {f"generation.{name}": getattr(own, name) for name in ("second_opinion", "embedding_model", "padding")}
        evolved = searcher.population * searcher.generations if isinstance(searcher, Evolution) else None
        granted = Access.GRADIENTS if gradients else Access.DECISIONS
        cell = Cell(
            loaded.name,
            TranscriptionTask.declared.name,
            spec.name,
            NO_DEFENSE,
            "non_adaptive",
            params={"tts": voice.name} | {k: v for part in parts for k, v in part.options.items()} | terms | judges,
            key=digest(craft_key, self._judge_identity),
            items=self._items,
            swept=[name for part in parts for name in part.swept_options],
            traits=Traits(
                access=(searcher.access if isinstance(searcher, Attack) else granted).name.lower(),
                generated=True,
                latent=getattr(searcher, "needs_latent", False),
                queries=evolved and min(evolved, cap or evolved),
                note=f"success: a content word lost at PESQ >= {own.min_pesq:g}; naturalness by {predictor}",
            ),
            described=TranscriptionTask.declared.showing(*self._spec.measures) if self._spec.measures else None,
        )
        helper = cast(Recogniser, guide.model) if guide else None
        return Method(cell, searcher, search_key, craft_key, aim, cap, sketch, helper, gradients)


def _load_guide(
    spec: GenerationSpec, searchers: Sequence[Generator | Attack], taken: dict[str, LoadedModel]
) -> LoadedModel | None:
    """A run goes on without a guide that it cannot have, unless the user asked for that one."""
    if spec.options.generation.guide is not None:
        return _load_helper(spec.guide, "guide", taken)
    if not any(getattr(searcher, "takes_guide", False) for searcher in searchers):
        return None
    try:
        return _load_helper(spec.guide, "guide", taken)
    except UserError as error:
        say(f"Warning: the search has no guide, so about half of its failures will be mispronunciations. {error}")
        return None


def _load_helper(spec: ModelSpec | None, option: str, taken: dict[str, LoadedModel]) -> LoadedModel | None:
    """The second opinion or the guide, which must differ from the recognisers that have these other roles."""
    if spec is None or spec.component is None:
        return None
    given = f"generation.{option}={spec.name}"
    try:
        helper = None if needs_training(spec.component) else load_model(spec)
    except UserError as error:
        raise UserError(f"{given}: {error}") from None
    if helper is None or not isinstance(helper.model, Recogniser):
        raise UserError(f"{given} is not a speech recogniser. Name one, or give null.")
    for role, other in taken.items():
        require(
            not _are_twins(helper, other),
            f"{given} is the same recogniser as {role}. Name a stronger one, or give null.",
        )
    return helper


def _are_twins(one: LoadedModel, other: LoadedModel) -> bool:
    """Weights tell models apart. Where there are none, only what the models were made from does."""
    if type(one.model) is not type(other.model) or one.model.fingerprint() != other.model.fingerprint():
        return False
    if one.model.state_dict():
        return True
    if one.spec is None or other.spec is None:
        return False
    return one.spec.params == other.spec.params and one.spec.instance is other.spec.instance


def _judge(spec: GenerationSpec, second_opinion: LoadedModel | None) -> tuple[Judge, list[Any]]:
    """The judge, and all that can change its verdicts."""
    own = spec.options.generation
    embedder = SentenceEmbedder(own.embedding_model) if own.embedding_model else None
    predictor, thresholds = load_predictor(own.naturalness), Thresholds(own.max_overlap, own.min_pesq)
    heard_by = second_opinion and second_opinion.identity
    identity = [Judge.version, heard_by, embedder and embedder.fingerprint(), predictor.name, own.padding]
    identity += [digest(measure.name, measure.fingerprint, measure.columns) for measure in spec.measures]
    recogniser = cast(Recogniser, second_opinion.model) if second_opinion else None
    return Judge(thresholds, predictor, embedder, recogniser, own.padding, spec.measures), identity
