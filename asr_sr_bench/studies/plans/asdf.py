"""ASDF's differential testing: rounds of jobs, each chosen by the failures of the one before."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from torch import distributed

from asr_sr_bench.asdf.cases import CORPUS, Text, Transcribed
from asr_sr_bench.asdf.crossasr_files import folder_name, write_crossasr_files
from asr_sr_bench.asdf.estimators import build_estimator, rank
from asr_sr_bench.asdf.schedule import Schedule, iterate
from asr_sr_bench.asdf.study import Study, store_cells
from asr_sr_bench.asdf.summary import metric_rows, write_summary
from asr_sr_bench.asdf.transformations import Mutator, build_rule
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.text import read_sentences
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules import work
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.metrics.words import content_words
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.models import LoadedModel, load_model, load_voice
from asr_sr_bench.session.session import is_rank_zero, placement_of, say
from asr_sr_bench.studies.jobs.asdf import AsdfJob, Engines, Round
from asr_sr_bench.studies.runner import ANOTHER_SYSTEM, Plan, Runner
from asr_sr_bench.studies.sentence_specs import AsdfSpec
from asr_sr_bench.system import System


class AsdfPlan(Plan):
    """The plan of an ASDF run. It starts with no cells, since a cell's texts are known only as iterations end."""

    def __init__(self, spec: AsdfSpec, store: Store) -> None:
        super().__init__(store)
        asdf, seed = spec.options.asdf, spec.options.seeds[0]
        self._recompute = asdf.recompute
        self._corpus, set_aside = _corpus(spec)
        models = _models(spec)
        target = asdf.target and folder_name(asdf.target)
        require(not target or target in models, f"asdf.target={asdf.target} must be one of: {', '.join(models)}.")
        voice, spoken = load_voice(spec.voice)
        self._study = Study(
            folder_name(spec.voice.name),
            {name: loaded.spec.options if loaded.spec else {} for name, loaded in models.items()},
            spec.transformations,
            Schedule(asdf.iterations, asdf.time_budget, asdf.batch_size, seed),
            asdf.estimator,
            target,
            {"tts": spec.voice.name, **spec.voice.options, "seed": seed},
            set_aside,
        )
        recognisers = {name: cast(Recogniser, loaded.model) for name, loaded in models.items()}
        speech, tables = f"speech/{digest(*spoken)}", self._tables(models)
        self._engines = Engines(store, voice, speech, recognisers, tables, asdf.retries, spec.options.save_audio)
        rules = {name: build_rule(name, asdf.language_model, asdf.examples, seed) for name in spec.transformations}
        self._mutator = Mutator(rules, self._corpus)
        device = placement_of(spec.options).device
        self._estimator = build_estimator(asdf.estimator, seed, device) if asdf.estimator else None

    @property
    def tags(self) -> list[str]:
        return ["asr", "asdf", *self._study.transformations]

    @property
    def replaces_results(self) -> bool:
        study = self._study
        planned = {(name, each) for name in study.recognisers for each in (CORPUS, *study.transformations)}
        before = {(cell.model, cell.traits.transformation) for cell in self.store.last_grid()}
        return bool(before - planned or self._changed())

    def _changed(self) -> list[str]:
        """The last command's recognisers whose transcripts have to be made again."""
        before = {cell.model for cell in self.store.last_grid()}
        return [name for name, table in self._engines.tables.items() if name in before and not self.store.known(table)]

    def _stored(self) -> int:
        """How many corpus texts have every recogniser's transcript already."""
        if self._recompute:
            return 0
        answers = (self._engines.stored_answers(self._engines.stored_speech(text)) for text in self._corpus)
        return sum(len(own) == len(self._engines.recognisers) for own in answers)

    def outline(self, dry_run: bool) -> list[str]:
        study = self._study
        return [
            *(f"Line {text.id} is set aside: {reason}." for text, reason in study.set_aside.items()),
            *(f"Recomputing the transcripts of {name}: {ANOTHER_SYSTEM}." for name in self._changed()),
            f"{len(self._corpus)} corpus texts, {self._stored()} of them already stored. Recognisers: "
            f"{', '.join(study.recognisers)}. Transformations: {', '.join(study.transformations) or 'none'}.",
        ]

    def works(self) -> list[Work]:
        """The work if every text that is still to be heard failed, and were transformed in every way."""
        count, each = len(self._corpus) - self._stored(), 1 + len(self._study.transformations)
        speak = partial(work.spoken, self._engines.voice, self._corpus[0].text)
        models = self._engines.recognisers.values() if count else ()
        return [Work(System(model), decisions=each, speak=speak, count=count, at_most=True) for model in models]

    def run(self, runner: Runner) -> None:
        study, logger = self._study, runner.session.logger
        if self._recompute and is_rank_zero():
            self._engines.clear()
        ranking = None if self._estimator is None else _on_rank_zero(partial(rank, self._estimator))
        hear = partial(self._hear, runner)
        for iteration in iterate(self._corpus, study.schedule, hear, _on_rank_zero(self._mutator), ranking):
            study.iterations.append(iteration)
            if is_rank_zero() and iteration.verdicts:
                self.cells = store_cells(study, self.store)
                if logger is not None:
                    logger.log_metrics({"asdf/iteration": len(study.iterations), **_figures(study)})
        runner.stream.watch(self.cells)

    def sections(self, run: Run) -> list[Section]:
        folder = write_crossasr_files(self._study, run.out)
        say(f"ASDF's figures are in {run.out / 'asdf_metrics.csv'} and {folder}.")
        return write_summary(self._study, run.out)

    def _hear(self, runner: Runner, texts: Sequence[Text], seconds: float) -> dict[str, Transcribed]:
        """Every rank's transcripts, so that all ranks go on to the same decisions."""
        engines, current = self._engines, Round(seconds)
        for table in (engines.speech_table, *engines.tables.values()):
            self.store.forget(table)  # other ranks have added to it, or it has been cleared
        runner.run(engines.recognisers.values(), [[AsdfJob(engines, current, text)] for text in texts])
        if not distributed.is_initialized():
            return current.transcribed
        parts: list[dict[str, Transcribed]] = [{}] * distributed.get_world_size()
        distributed.all_gather_object(parts, current.transcribed)
        return {text: transcribed for part in parts for text, transcribed in part.items()}

    def _tables(self, models: dict[str, LoadedModel]) -> dict[str, str]:
        tables, names = {}, dict[str, str]()
        for name, loaded in models.items():
            key = digest(loaded.identity, *filter(None, [self.vetter.vet(loaded).mark]))
            twin = names.setdefault(key, name)
            if twin != name:
                raise UserError(f'"{twin}" and "{name}" are the same recogniser, so they cannot disagree. Remove one.')
            tables[name] = f"transcripts/{key}"
        return tables


def _on_rank_zero(function: Callable[..., list[Text]]) -> Callable[..., list[Text]]:
    """Rank 0's result for every rank: a model's output may differ between machines, and the ranks' texts must not."""

    def shared(*arguments: Any) -> list[Text]:
        result = [function(*arguments) if is_rank_zero() else []]
        if distributed.is_initialized():
            distributed.broadcast_object_list(result)
        return result[0]

    return shared


def _figures(study: Study) -> dict[str, float]:
    return {
        f"asdf/{row['transformation']}/{name}": value
        for row in metric_rows(study)
        for name, value in row.items()
        if isinstance(value, int | float)
    }


def _corpus(spec: AsdfSpec) -> tuple[list[Text], dict[Text, str]]:
    """The texts to test, and the others with their reasons."""
    texts = [Text(sentence.id, sentence.text) for sentence in read_sentences(spec.texts, spec.options.limit)]
    set_aside = {
        text: "it has no content words" if text.words else "it has no words"
        for text in texts
        if not text.words or (spec.options.asdf.needs_content and not content_words(text.text))
    }
    require(len(set_aside) < len(texts), f"No line of {spec.texts} has content words. See asdf.needs_content.")
    return [text for text in texts if text not in set_aside], set_aside


def _models(spec: AsdfSpec) -> dict[str, LoadedModel]:
    """The recognisers, each by a name that can be a folder's and that tells the members of a sweep apart."""
    require(
        len(spec.models) >= 2,
        f"ASDF compares two or more recognisers, and models= gives {len(spec.models)}. Try models=[whisper,wav2vec2].",
    )
    models: dict[str, LoadedModel] = {}
    for loaded in map(load_model, spec.models):
        require(isinstance(loaded.model, Recogniser), f'"{loaded.name}" is a speaker model, not a recogniser.')
        swept = loaded.spec.swept_values if loaded.spec else []
        given = Path(loaded.name).expanduser()
        name = folder_name(" ".join([given.name if given.is_absolute() else loaded.name, *swept]))
        require(name not in models, f'Two recognisers would share the folder "{name}". Rename one.')
        models[name] = loaded
    return models
