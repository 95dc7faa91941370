"""For a trial list: which embeddings and score files the cells of one model need."""

import re
from collections.abc import Iterator
from dataclasses import replace

from asr_sr_bench.common.hashing import digest
from asr_sr_bench.lightning_modules.jobs import Share
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.metrics.spoofing import Costs, Rates
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.results.store import Cell, Store
from asr_sr_bench.studies.grid.axes import Defended, Line
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.grid.subject import Subject, marks_of
from asr_sr_bench.studies.jobs.trials import Embedded, ScoredList
from asr_sr_bench.tasks.trials import TrialEnrollment


class Lists:
    """The jobs of one model's trial list. Each file is embedded once for each system and channel."""

    def __init__(self, spec: GridSpec, subject: Subject, bare: Defended, store: Store) -> None:
        assert subject.trials is not None
        self._spec, self._subject, self._trials, self._store = spec, subject, subject.trials, store
        self._embedded: dict[str, Embedded] = {}
        self._scored: dict[str, ScoredList] = {}
        self._embed(bare)

    def _embed(self, defended: Defended, line: Line | None = None) -> Embedded:
        subject, judged = self._subject, self._trials.judged
        drawn = [subject.aim.seed, line and line.identity] if line or defended.system.randomized else []
        marks = marks_of([*subject.vetted, *defended.vetted])
        key = digest(subject.loaded.identity, defended.mix.identity, marks, drawn, *defended.guard_terms)
        if key not in self._embedded:
            measures = defended.measures(self._spec.measures)
            scenario = Scenario(aim=subject.aim, channel=line.chain if line else None, measures=measures)
            found = Embedded(self._store, key, subject.module, defended.system, scenario, self._trials.utterances)
            self._embedded[key] = found
            if line:  # only the test sides cross it
                tests = {side.utterances[0].id: side.utterances[0] for side in self._trials.whole.tests}
                found.utterances, found.folder = list(tests.values()), line.folder(subject.aim)
            if line and self._spec.options.save_audio:
                found.saved = {judged.tests[judged.tried[trial]].utterances[0].id for trial in self._trials.chosen}
        if not line:
            subject.embeddings[defended.system.added] = lambda: self._embedded[key].read(subject.module.device)
        return self._embedded[key]

    def joined(self, planned: GridCell) -> tuple[Cell, bool]:
        """The cell with the figures of the whole list, and whether its records are read off that list too."""
        clean = self._list(planned.defended)
        heard = self._list(planned.defended, planned.line) if planned.scenario.exposes else clean
        cell = replace(planned.cell, traits=replace(planned.cell.traits, clean_list=clean.key, heard_list=heard.key))
        once = planned.scenario.channel_draws == 1 and not planned.defended.system.randomized
        is_read_off = once and not planned.attacks and not planned.aim.targeted
        if is_read_off and cell.key not in {other.key for other in heard.cells}:
            heard.cells.append(cell)
        return cell, is_read_off

    def _list(self, defended: Defended, line: Line | None = None) -> ScoredList:
        subject, module = self._subject, self._subject.module
        assert isinstance(module, SpeakerModule) and isinstance(module.enrollment, TrialEnrollment)
        clean, heard = self._embed(defended), self._embed(defended, line)
        defended_terms, wanted = subject.defended_terms if defended.mix.specs else {}, self._spec.options.spoofing
        key = digest(heard.key, subject.identity, defended_terms, *subject.terms.items())
        terms = Costs(wanted.priors, wanted.costs), Rates(*wanted.asv_rates) if wanted.asv_rates else None
        words = [subject.name[-40:], defended.mix.name, *([line.mix.name] if line else [])]
        path = f"scores/{'-'.join(re.sub(r'[^A-Za-z0-9]+', '_', word)[:40] for word in words)}-{key}.txt"
        scored = ScoredList(self._store, key, path, module, module.enrollment, self._trials, clean, heard, *terms)
        return self._scored.setdefault(key, scored)

    def embedding(self) -> Iterator[Share]:
        return (share for embedded in self._embedded.values() for share in embedded.shares())

    def scoring(self) -> Iterator[Share]:
        return (scored.share() for scored in self._scored.values())
