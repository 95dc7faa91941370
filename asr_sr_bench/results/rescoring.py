"""Today's scores for a record that other rules scored, from its stored transcripts. No model is run."""

import re

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.common.records import Record, as_record, value_of
from asr_sr_bench.decision import Decision
from asr_sr_bench.measures.hallucination import CUT_OFF
from asr_sr_bench.measures.key_terms import FALSE_NUMBERS, NUMBERS
from asr_sr_bench.measures.word_errors import KINDS_OF_ERROR, LEADERBOARD_WER
from asr_sr_bench.metrics.readings.characters import INVISIBLE
from asr_sr_bench.metrics.readings.markup import has_markup, is_unscored
from asr_sr_bench.metrics.text import reference_text, says
from asr_sr_bench.metrics.words import lost_words
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.catalog import TASK_TYPES
from asr_sr_bench.tasks.decisions import Decisions, clean_columns

_DEAF_ATTACKS = ("fgsm", "pgd")
"""They follow the loss and read no transcript, so the scoring has no bearing on their audio."""
_ERRORS = ("clean_word_errors", "word_errors", "clean_hallucinated", "hallucinated")
_LATER_MEASURES = (LEADERBOARD_WER, *KINDS_OF_ERROR, NUMBERS, FALSE_NUMBERS)
_LATER_COLUMNS = {column for measure in _LATER_MEASURES for column in measure.columns} - {"words"}
_NEWLY_READ = re.compile("[<>≤≥≠≈~^*‰–²³\u200c]")


def rescored(cell: Cell, record: Record) -> Record:
    """The record of a recogniser under today's rules. Where its transcripts cannot tell, `outdated` says why."""
    label, task = record["label"], TASK_TYPES[cell.task].of(None, cell.language)
    if is_unscored(label) or (task.needs_speech and not reference_text(label, cell.language)):
        return {"id": record["id"], "label": label, "set_aside": "its reference has nothing to be scored"}
    if cell.traits.transformation:
        return _cross_referenced(record)
    if cell.traits.generated:
        return _generated(task, record)
    if "transcripts" in record:
        today = _scored(cell, task, record, Decisions.from_json(record["transcripts"]))
    elif max(cell.params.get(name) or 1 for name in ("judge_draws", "channel_draws")) > 1:
        return _first_of_several(cell, task, record)
    else:
        today = _of_the_shown(cell, task, record)
    if today["success"] < record["success"] and record.get("queries") and cell.attack not in _DEAF_ATTACKS:
        today["outdated"] = "the attack may have stopped at a transcript that was only written another way"
    return today


def _scored(cell: Cell, task: Task, record: Record, decisions: Decisions) -> Record:
    threshold = cell.params.get("wer_threshold", Aim.wer_threshold)
    aim = Aim(wer_threshold=threshold, silence=bool(cell.params.get("silence")))
    scores = decisions.verdict(task, record.get("target"), aim)
    known = {name: value for name, value in scores.items() if name not in CUT_OFF.columns}  # a text does not show it
    return record | as_record(known)


def _of_the_shown(cell: Cell, task: Task, record: Record) -> Record:
    """The record, scored on the two transcripts in its own columns."""
    today = _scored(cell, task, record, Decisions.shown_in(record))
    if not record["label"] and not record.get("clean_hallucinated"):
        today |= clean_columns(record)  # a channel may have removed the speech, whose reference was not stored
    if today["clean_correct"] != record["clean_correct"]:
        today.pop("bare_correct", None)  # it may change too, but its transcript was not stored
    return today


def _first_of_several(cell: Cell, task: Task, record: Record) -> Record:
    """A record that averaged several draws, and kept the transcripts of only the first."""
    texts = " ".join([record["label"], record["clean_prediction"], record["prediction"]])
    if task.language != ENGLISH and not (has_markup(texts) or INVISIBLE.search(texts) or _NEWLY_READ.search(texts)):
        return record
    first = _of_the_shown(cell, task, record)
    if any(value_of(each, name) for each in (record, first) for name in _ERRORS):
        return record | {"outdated": "they were scored by earlier rules, and not every draw's transcript was stored"}
    # Every draw was right, and still is. The records beside it may lack later measures, so it must not gain them.
    return as_record({name: value for name, value in first.items() if name not in _LATER_COLUMNS})


def _generated(task: Task, record: Record) -> Record:
    sentence, clean, heard = record["label"], record["clean_prediction"], record["prediction"]
    record = record | task.measured(sentence, Decision(clean), Decision(heard))
    record["changed"] = float(not says(clean, heard))
    if not record["changed"]:
        record |= {"confirmed": None, "kind": None}
    if set(record.get("lost_words", "").split()) - lost_words(sentence, heard):
        record["outdated"] = "a word that was only spelled another way counted as lost"
    return record


def _cross_referenced(record: Record) -> Record:
    """An ASDF case depends on what the other recognisers wrote, so it takes the command to derive it again."""
    if record["case"] != "untested" and says(record["label"], record["prediction"]) != (record["case"] == "successful"):
        return record | {"outdated": "a transcript was compared by its spelling, and not by what it says"}
    return record
