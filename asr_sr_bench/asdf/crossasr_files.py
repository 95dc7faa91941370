"""The result files of ASDF and CrossASR++, under their names, for the scripts that read them.

    data/audio/<tts>/<id>.wav             data/transcription/<tts>/<asr>/<id>.txt
    execution_time/audio/<tts>/<id>.txt   execution_time/transcription/<tts>/<asr>/<id>.txt
    case/<tts>/<asr>/<id>.txt             failed_test_cases/<tts>/<asr>/<id>.wav and .txt
    result/<tts>/<asr>_<asr>/num_iteration_<n>/text_batch_size_<size or global>/
        without-estimator.json or with-estimator-<name>.json, indeterminable.json, all_test_cases.json,
        failed_test_cases_analysis.txt, asr_comparison.csv, phoneme_graph.pdf

A corpus text's id is its line number, and a transformed text's id starts with "m_". An error has no file in case/, and
all_test_cases.json lists it under "errors".
"""

import csv
import io
import itertools
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from asr_sr_bench.asdf.cases import CORPUS, Case, Verdict
from asr_sr_bench.asdf.measures import tally, ten_metrics
from asr_sr_bench.asdf.phonemes import count_phonemes, draw_phonemes
from asr_sr_bench.asdf.study import Study
from asr_sr_bench.common.files import writable, write_text
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.results.csv_files import as_text

_TEXT_FOLDERS = ("data", "case", "execution_time", "failed_test_cases")
_NAME_BYTES = 200


def folder_name(name: str) -> str:
    """`name` as one part of a path. A long one keeps its end."""
    return re.sub(r"[^\w.=-]+", "-", name).encode()[-_NAME_BYTES:].decode(errors="ignore").strip(".-") or "unnamed"


def write_crossasr_files(study: Study, out: Path) -> Path:
    """Write all the files, and return the result folder. With several transformations, it has a folder for each."""
    _write_text_files(study, out)
    folder = out / "result" / study.voice / folder_name("_".join(study.recognisers))
    folder /= f"num_iteration_{study.schedule.iterations}/text_batch_size_{study.schedule.batch_size or 'global'}"
    for name in study.transformations or [CORPUS]:
        wanted = (CORPUS, name)
        iterations = [[v for v in step.verdicts if v.text.transformation in wanted] for step in study.iterations]
        _write_results(study, name, iterations, folder / name if len(study.transformations) > 1 else folder)
    return folder


def _write_text_files(study: Study, out: Path) -> None:
    """Write each text's files. Those of our earlier runs are removed, because the corpus may have changed."""
    files = dict(itertools.chain.from_iterable(_text_files(study, verdict, out) for verdict in study.verdicts))
    listing = out / "store" / "asdf_files.json"
    for name in json.loads(listing.read_bytes()) if listing.exists() else []:
        path = (out / name).resolve()
        if name not in files and any(path.is_relative_to((out / folder).resolve()) for folder in _TEXT_FOLDERS):
            path.unlink(missing_ok=True)
    write_text(listing, json.dumps(list(files)))
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, out / name)
        else:
            (out / name).write_text(writable(content), encoding="utf-8")


def _text_files(study: Study, verdict: Verdict, out: Path) -> Iterator[tuple[str, str | Path]]:
    """Each file's path and its text, or the file to copy. An error has no transcript and no case."""
    voice, name, transcribed = study.voice, verdict.text.id, verdict.transcribed
    yield f"execution_time/audio/{voice}/{name}.txt", f"{transcribed.speech_seconds:.4f}"
    if transcribed.audio:
        yield f"data/audio/{voice}/{name}.wav", out / transcribed.audio
    for recogniser, answer in transcribed.answers.items():
        stem = f"{voice}/{recogniser}/{name}"
        yield f"execution_time/transcription/{stem}.txt", f"{answer.seconds:.4f}"
        if answer.error is None:
            yield f"data/transcription/{stem}.txt", answer.transcript
        if recogniser in verdict.cases:
            yield f"case/{stem}.txt", str(verdict.cases[recogniser].value)
        if recogniser == study.target and recogniser in verdict.missed:
            yield f"failed_test_cases/{stem}.txt", verdict.text.text
            if transcribed.audio:
                yield f"failed_test_cases/{stem}.wav", out / transcribed.audio


def _write_results(study: Study, transformation: str, iterations: Sequence[Sequence[Verdict]], folder: Path) -> None:
    verdicts, mutated = list(itertools.chain(*iterations)), transformation != CORPUS

    def running(counts: Iterator[int]) -> list[int]:
        return list(itertools.accumulate(counts))

    def cases(kind: Case) -> dict[str, Any]:
        each = {r: running(sum(v.cases.get(r) is kind for v in step) for step in iterations) for r in study.recognisers}
        return {
            f"number_of_{kind.name.lower()}_test_cases_all": [sum(row) for row in zip(*each.values(), strict=True)],
            f"number_of_{kind.name.lower()}_test_cases_per_asr": each,
            "number_of_processed_texts": running(sum(v.label is not None for v in step) for step in iterations),
        }

    corpus = tally(verdicts, CORPUS)
    transformed = tally(verdicts if mutated else [], transformation)
    analysis = ten_metrics(corpus, transformed) | {"total_corpus_cases": corpus.cases}
    failed: dict[str, Any] = cases(Case.FAILED) | {
        "number_of_failed_text": running(sum(v.label is Case.FAILED for v in step) for step in iterations),
        "total_runtime": round(sum(verdict.transcribed.seconds for verdict in verdicts), 2),
        "failed_test_cases_analysis": analysis,
    }
    records = {str(n): [_record(v, mutated) for v in step] for n, step in enumerate(iterations, start=1) if step}
    stem = f"with-estimator-{folder_name(study.estimator)}" if study.estimator else "without-estimator"
    contents = {stem: failed, "indeterminable": cases(Case.INDETERMINABLE), "all_test_cases": records}
    for name, content in contents.items():
        write_text(folder / f"{name}.json", json.dumps(content, indent=2))
    write_text(folder / "failed_test_cases_analysis.txt", "".join(f"{k}: {v}\n" for k, v in analysis.items()))
    write_text(folder / "asr_comparison.csv", _comparison(failed["number_of_failed_test_cases_per_asr"], verdicts))
    draw_phonemes(count_phonemes(verdicts), folder / "phoneme_graph.pdf")


def _record(verdict: Verdict, mutated: bool) -> dict[str, Any]:
    text, answers = verdict.text, verdict.transcribed.answers
    record: dict[str, Any] = {
        "cases": {name: case.value for name, case in verdict.cases.items()},
        "transcriptions": {name: normalise(a.transcript) for name, a in answers.items() if a.error is None},
    }
    if errors := {name: answer.error for name, answer in answers.items() if answer.error is not None}:
        record["errors"] = errors
    if not mutated:
        return record | {"filename": text.id, "ground_truth": text.text}
    origin = {"original_sentence": text.original, "error_words": list(text.original_terms)}
    return record | {"text": {"id": text.id, "text": text.text, "is_mutated": text.original is not None, **origin}}


def _comparison(failed: dict[str, list[int]], verdicts: Sequence[Verdict]) -> str:
    """Two tables, one straight after the other: failed cases by iteration, then running totals by text."""
    rows: list[Sequence[Any]] = [list(failed), *zip(*failed.values(), strict=True)]
    each = [f"{name}_failed_cases" for name in failed]
    rows.append(["test_case_no", *each, "total_failed_cases", "total_cases", "is_mutated"])
    totals, cases = dict.fromkeys(failed, 0), 0
    for number, verdict in enumerate((verdict for verdict in verdicts if verdict.cases), start=1):
        totals = {name: total + (name in verdict.missed) for name, total in totals.items()}
        cases += len(verdict.cases)
        rows.append([number, *totals.values(), sum(totals.values()), cases, int(verdict.text.original is not None)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return text.getvalue()
