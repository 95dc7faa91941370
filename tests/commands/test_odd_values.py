"""One odd character, in a transcript, an error, a label or a file's name, costs no export."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas
import soundfile

import asr_sr_bench as asb
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.report.card_files import write_card
from asr_sr_bench.report.terminal import print_sections
from asr_sr_bench.results.card import Card, Step
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.sections import Section
from asr_sr_bench.session.session import say
from tests.api.parts import QUIET
from tests.offsets import table

ODD = "half\ud83d nul\0 return\rend"
SPELLED = "half\\ud83d nul\\u0000 return\rend"
NOT_UTF8 = "caf\udce9"


def hear(clip):
    if len(clip) == 8300:
        raise ValueError(ODD)
    return ODD


def test_a_whole_run_writes_every_file(tmp_path, capsys):
    folder, out = tmp_path / NOT_UTF8, tmp_path / "out"
    folder.mkdir()
    rows = []
    for number in range(4):
        name = f"{NOT_UTF8}{number}.wav"
        with (folder / name).open("wb") as file:
            soundfile.write(file, np.random.default_rng(number).normal(0, 0.1, 8000 + 100 * number), 16000)
        rows.append({"path": name, "text": "good day \ud83d", "speaker": f"ann\ud83d{number % 2}", "accent": ODD})
    (folder / "manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"attacks": "none", "channels": ["none", "quiet"], "group_by": "accent", "gate.require": "clean_wer<=0.1"}
    run = asb.evaluate(
        asb.Transcriber(hear), folder, out=out, **QUIET | options | {"modes": "adaptive", "save_report": True}
    )

    heard = pandas.read_csv(out / "utterances.csv")
    assert len(heard) == len(run.utterances) == 8 and set(heard["prediction"].dropna()) == {SPELLED}
    assert (out / "groups.csv").exists() and "half\\ud83d" in (out / "report.html").read_text(encoding="utf-8")
    assert ElementTree.parse(out / "gate.xml").findall(".//failure") and (out / "gate.md").exists()
    failed = [json.loads(line) for line in (out / "failures.jsonl").read_text(encoding="utf-8").splitlines()]
    assert {row["failed_as"] for row in failed} == {ODD}
    assert all(utterance.path.is_file() for utterance in read_corpus(out / "failures.jsonl"))
    assert "ann\\ud83d0" in capsys.readouterr().out


def test_the_terminal_spells_it_out(capsys):
    say(ODD)
    print_sections([Section(ODD, ODD, {ODD: [{ODD: ODD}]})])
    assert capsys.readouterr().out.count("half\\ud83d") == 6


def test_a_heading_that_looks_like_a_formula_is_text_too(tmp_path):
    write_csv(tmp_path / "a.csv", [{"=1+1": ODD}])
    assert table(tmp_path / "a.csv") == [{"'=1+1": SPELLED}]


def test_the_card_keeps_it(tmp_path):
    write_card(Card(ODD, [ODD], ODD, {"Model": ODD}, {}, [Step(ODD, ODD)], [ODD], []), tmp_path)
    assert json.loads((tmp_path / "card.json").read_bytes())["system"] == ODD
    assert "half\\ud83d" in (tmp_path / "card.html").read_text(encoding="utf-8")
