"""For a trial list: which embeddings and score files the cells of one model need."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.lightning_modules.jobs import Share
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.measures import Measure
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.results.store import Store
from asr_sr_bench.studies.jobs.grid import GridCell
from asr_sr_bench.studies.jobs.trials import Embedded, ScoredList
from asr_sr_bench.studies.plans.axes import Defended, Line, Route, Subject
from asr_sr_bench.tasks.trials import TrialEnrollment


class Lists:
    """Each file is embedded once for each system and channel, however many trials and cells it is in."""

    def __init__(self, subject: Subject, store: Store, save_audio: bool, measures: Sequence[Measure]) -> None:
        assert subject.test_set.trials is not None
        self._subject, self._store, self._save_audio, self._trials = subject, store, save_audio, subject.test_set.trials
        self._measures = measures
        self._embedded: dict[str, Embedded] = {}
        self._scored: dict[str, ScoredList] = {}
        self._embed(subject.bare)

    def _embed(self, defended: Defended, line: Line | None = None) -> Embedded:
        test_set, aim, judged = self._subject.test_set, self._subject.aim, self._trials.judged
        drawn = [aim.seed, line and line.identity] if line or defended.system.randomized else []
        key = digest(test_set.loaded.identity, defended.mix.identity, defended.marks, drawn)
        if key not in self._embedded:
            scenario = Scenario(aim=aim, channel=line.chain if line else None, measures=self._measures)
            found = Embedded(self._store, key, defended.system, scenario, self._trials.utterances)
            if line:
                tests = list({side.utterances[0].id: side.utterances[0] for side in self._trials.whole.tests}.values())
                saved = {judged.tests[judged.tried[trial]].utterances[0].id for trial in self._trials.chosen}
                folder = f"{line.mix.name}-{line.heard_key(aim)}"
                found = replace(found, utterances=tests, folder=folder, saved=saved if self._save_audio else ())
            self._embedded[key] = found
        if not line:
            test_set.embeddings[defended.system.added] = lambda: self._embedded[key].read(test_set.module.device)
        return self._embedded[key]

    def joined(self, planned: GridCell, route: Route, defended: Defended) -> tuple[GridCell, bool]:
        """The cell with the figures of the whole list, and whether its records are read off that list too."""
        scenario, clean = planned.scenario, self._list(defended)
        heard = self._list(defended, route.line) if scenario.exposes else clean
        cell = replace(planned.cell, traits=replace(planned.cell.traits, clean_list=clean.key, heard_list=heard.key))
        once = scenario.channel_draws == 1 and not defended.system.randomized
        is_read_off = isinstance(scenario.attack, NoAttack) and once and not route.aim.targeted
        if is_read_off and cell.key not in {other.key for other in heard.cells}:
            heard.cells.append(cell)
        return replace(planned, cell=cell), is_read_off

    def _list(self, defended: Defended, line: Line | None = None) -> ScoredList:
        test_set, module = self._subject.test_set, self._subject.test_set.module
        assert isinstance(module, SpeakerModule) and isinstance(module.enrollment, TrialEnrollment)
        clean, heard = self._embed(defended), self._embed(defended, line)
        defended_terms = test_set.defended_terms if defended.mix.specs else {}
        key = digest(heard.key, test_set.identity, defended_terms)
        words = [test_set.loaded.name[-40:], defended.mix.name, *([line.mix.name] if line else [])]
        path = f"scores/{'-'.join(re.sub(r'[^A-Za-z0-9]+', '_', word)[:40] for word in words)}-{key}.txt"
        return self._scored.setdefault(
            key, ScoredList(key, path, module, module.enrollment, self._trials, clean, heard)
        )

    def embedding(self) -> Iterator[Share]:
        return (share for embedded in self._embedded.values() for share in embedded.shares())

    def scoring(self) -> Iterator[Share]:
        return (scored.share() for scored in self._scored.values())
