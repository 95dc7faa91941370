"""The page and the files beside it."""

import base64
import csv
import html
import io
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from markdown_it import MarkdownIt
from PIL import Image

from asr_sr_bench.data.synthetic import synthesise_corpus
from asr_sr_bench.report.build import write_report
from asr_sr_bench.report.latex import latex
from asr_sr_bench.report.markup import markdown
from asr_sr_bench.report.terminal import print_sections
from asr_sr_bench.results.cell import Traits
from asr_sr_bench.results.chapters.parts import Table
from asr_sr_bench.results.sections import Section, write_sections
from asr_sr_bench.results.verdict import verdicts
from tests.offsets import run as bench_on
from tests.offsets import table
from tests.report.stores import Grid, right

SCRIPT = '"><script>alert(1)</script>'
FORMULA = "=SUM(A1:A9)"
MATH = r"$\nosuchcommand{$"
QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
BROKEN_FIGURES = """() => [...document.querySelectorAll("td.n, td.n small")].flatMap(cell => {
    const text = [...cell.childNodes].find(node => node.nodeType == Node.TEXT_NODE);
    return [...(text?.data ?? "").matchAll(/[\\d.%–]+/g)].filter(figure => {
        const range = new Range();
        range.setStart(text, figure.index);
        range.setEnd(text, figure.index + figure[0].length);
        return range.getClientRects().length > 1;
    }).map(figure => figure[0]);
})"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A report in which every name and transcript looks like code. Drawing MATH as a formula would raise."""
    grid = Grid(tmp_path_factory.mktemp("awkward"))
    texts = {"label": f"{FORMULA} {SCRIPT}", "prediction": f"{FORMULA} other words", "snr_db": 30.0, "defense_l2": 1.0}
    texts |= {"clean_prediction": texts["label"], "words": 4, "clean_word_errors": 0, "word_errors": 2}
    for steps, defense in [(steps, defense) for steps in (1, 2) for defense in (SCRIPT, MATH)]:
        grid.add(
            right(steps, 4),
            MATH,
            defense,
            model=f"{FORMULA}{SCRIPT}",
            task="asr",
            swept={"attack.x.steps": steps},
            columns=lambda row: texts | {"id": f"{FORMULA}{SCRIPT}{row}.wav"},
            audio=True,
        )
    run = grid.run()
    run.write_tables()
    write_sections(run.out, [Section(SCRIPT, SCRIPT, {SCRIPT: [{SCRIPT: SCRIPT}]})])
    return write_report(run)


@pytest.mark.browser
def test_the_page_works_offline_in_chromium_wide_and_narrow(awkward, tmp_path):
    from playwright.sync_api import sync_playwright

    address = shutil.copy(awkward.path, tmp_path / "alone.html").as_uri()
    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"], args=QUIET_BROWSER)
        page = browser.new_page(offline=True)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        durations = page.evaluate(
            """Promise.all([...document.querySelectorAll("audio")].map(async audio => {
                audio.muted = true;
                await audio.play();
                return audio.duration;
            }))"""
        )
        assert durations == pytest.approx([0.5] * 8)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        assert page.locator("script").count() == 0
        assert page.locator(".name b").all_inner_texts() == [SCRIPT, MATH]
        assert f"{FORMULA} {SCRIPT}" in page.locator(".truth").first.inner_text()
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_names_that_look_like_code_stay_text_in_the_page_and_figures(awkward):
    page = awkward.path.read_text("utf-8")
    assert "<script" not in page
    assert SCRIPT in html.unescape(page)
    assert all(awkward.pictures[name] for name in ("heat_maps", "curves", "distances", "audibility"))
    assert {picture.png for own in awkward.pictures.values() for picture in own} == {
        path.read_bytes() for path in (awkward.run.out / "figures").iterdir()
    }


@pytest.mark.parametrize("name", ["results.csv", "utterances.csv"])
def test_no_field_of_a_spreadsheet_is_a_formula(awkward, name):
    with (awkward.run.out / name).open(encoding="utf-8", newline="") as file:
        fields = [field for row in csv.reader(file) for field in row]
    assert f"'{FORMULA}{SCRIPT}" in fields
    assert not any(field.startswith("=") for field in fields)


def test_markdown_renders_back_to_the_same_text():
    values = [SCRIPT, FORMULA, MATH, "a|b", "*a* _b_ `c` ~~d~~", "[a](b) ![c](d)", "&amp;", "a\\|b", "a\\"]
    text = markdown(Table("t", f"# {SCRIPT}", [{"a|b": value, "n": 1} for value in [*values, "two\nlines"]]))
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert [html.unescape(cell) for cell in re.findall("<td>(.*)</td>", page)] == [*values, "two lines"]
    assert set(re.findall(r"<(\w+)", page)) == {"p", "table", "thead", "tbody", "tr", "th", "td"}
    assert not re.search(r"(?<!\\)\$", text)


def test_latex_escapes_what_it_would_run():
    rows = [{"a_b": r"\input{x} $y$ & 5% #1 ^~<", "ε": "1.0 → 2.0"}, {"a_b": "[1em]\n\n*", "ε": "3–4"}]
    lines = latex(Table("t", "50% }", rows), "t").splitlines()
    assert [line.removesuffix(r"\tabularnewline").strip() for line in lines[2:9]] == [
        r"\caption{50\% \}}\label{tab:t}\par",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & $\varepsilon$",
        r"\midrule",
        r"\textbackslash{}input\{x\} \$y\$ \& 5\% \#1 \textasciicircum{}\textasciitilde{}\textless{}"
        r" & 1.0 $\rightarrow$ 2.0",
        r"{[}1em{]}  {*} & 3--4",
    ]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    grid, means = Grid(tmp_path_factory.mktemp("wide")), {"snr_db": 30.0, "pesq": 3.0, "stoi": 0.9, "queries": 11}
    for epsilon in (0.002, 0.0002, 0.0005):
        for count, defense in enumerate(("none", "qt", "fc_o_wk+mp3_v+any_codec")):
            for attack in ("fgsm", "pgd", "pgd_momentum", "cw_inf"):
                swept = {f"attack.{attack}.epsilon": epsilon}
                terms = {"model": "/home/ann/runs/the_standard_model/model.ckpt", "epsilon": epsilon, "swept": swept}
                grid.add(
                    right(count, 4), attack, defense, **terms, columns=lambda row: means | {"speaker": "ab"[row % 2]}
                )
    grid.run().write_tables()
    return write_report(grid.run())


@pytest.mark.latex
def test_every_table_compiles_and_fits_a_plain_article(wide, awkward, tmp_path):
    tables = [path.read_text("utf-8") for report in (wide, awkward) for path in report.run.out.glob("tables/*.tex")]
    assert all(table.count(r"\label{tab:") == 1 and "/home/ann" not in table for table in tables)
    long = {"System": "whisper with any_codec bitrate=16000, task asr", "Hallucination rate": "100.0% (100.0–100.0)"}
    long |= {"Utterance": "1272-128104-0000/the/whole/path.flac", "Gap": "+10.0 (-20.0 to +40.0)", "Note": "words " * 9}
    tables.append(latex(Table("five", "Five long columns", [long] * 3), "five"))
    assert tables[-1].count(r"\begin{table}") == 1
    body = "\\clearpage\n".join(tables)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}", encoding="utf-8"
    )
    command = [os.environ["ASR_SR_BENCH_LATEX"], "-halt-on-error", "-no-shell-escape", "-draftmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=True).stdout
    assert [width for width in re.findall(r"Overfull .hbox \(([\d.]+)pt", log) if float(width) > 10] == []
    assert "Float too large" not in log


@pytest.mark.browser
def test_on_a4_and_on_a_phone_every_table_is_whole_and_the_keyboard_opens_a_ranking(wide):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"], args=QUIET_BROWSER)
        page = browser.new_page(offline=True, viewport={"width": 718, "height": 1047})  # A4 less margins of 1 cm
        page.goto(wide.path.as_uri())
        hidden = "[...document.querySelectorAll('td:not(:empty), li')].filter(e => !e.checkVisibility()).length"
        folded = page.evaluate(hidden)
        page.locator(".verdict:not([open]) summary").first.press("Enter")
        assert 0 < page.evaluate(hidden) == folded - 3
        page.emulate_media(media="print")
        assert page.evaluate(hidden) == 0
        rightmost = "Math.max(...[...document.querySelectorAll('td')].map(e => e.getBoundingClientRect().right))"
        assert page.evaluate(rightmost) <= 718 and page.evaluate(BROKEN_FIGURES) == []
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 390, "height": 800})
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate(rightmost) <= 390 and page.evaluate(BROKEN_FIGURES) == []


def test_one_summary_has_the_budgets_in_order_and_the_verdict_is_exported(wide):
    overview = (wide.run.out / "tables" / "overview.md").read_text("utf-8")
    assert "| Clean | Attacked, ε = 0.0002 | Attacked, ε = 0.0005 | Attacked, ε = 0.002 |" in overview
    assert "| qt | accuracy | 100.0% | 25.0% | 25.0% | 25.0% |" in overview
    rows = [row for row in table(wide.run.out / "verdict.csv") if row["defense"] == "qt"]
    assert [(row["budget"], row["worst_accuracy"], row["place"]) for row in rows[:1]] == [("ε = 0.0002", "0.25", "2")]
    assert "Projected gradient descent" in wide.path.read_text("utf-8")


def test_no_stronger_attack_is_called_for_where_nothing_is_left(tmp_path):
    def warnings(count):
        (verdict,) = verdicts(Grid(tmp_path / str(count)).add(right(count)).run().results)
        return " ".join(verdict.ranking.warnings)

    assert "may leave less" in warnings(1) and not warnings(0)


def test_failures_are_shown_by_speaker_and_utterance_and_a_sweep_has_its_own_column(wide):
    speakers, utterances = wide.appendix[0].tables[:2]
    assert [(row["Speaker"], row["With qt"]) for row in speakers.rows] == [("a", "1 of 2"), ("b", "2 of 2")]
    fates = {row["Utterance"]: row["With qt"] for row in utterances.rows}
    assert fates["u0"] == "held" and fates["u1"].startswith("broken by fgsm epsilon=0.0002, pgd")
    for kind, row in (
        ("speaker", "| a | 1 of 2 | 1 of 2 | 2 of 2 |"),
        ("utterance", "| a | u0 | held | held | broken by"),
    ):
        assert row in next(wide.run.out.glob(f"tables/by-{kind}-*0-0002.md")).read_text("utf-8")
        assert len(list(wide.run.out.glob(f"tables/by-{kind}-*.tex"))) == 3
    for name in ("results.csv", "utterances.csv"):
        assert {row["attack.pgd.epsilon"] for row in table(wide.run.out / name)} == {"", "0.002", "0.0002", "0.0005"}


def test_a_generated_run_plays_every_failure_with_the_confirmed_ones_first(tmp_path):
    def columns(row):
        heard = {"changed": float(row < 8), "confirmed": float(row in (3, 6)), "second_opinion": f"opinion {row}"}
        return heard | {"label": "a b", "clean_prediction": "a b", "prediction": "a c"}

    cell = {"task": "asr", "traits": Traits(generated=True), "columns": columns, "audio": True}
    report = write_report(Grid(tmp_path).add([0.0] * 8 + [1.0], "gatas_fast", **cell).run())
    assert [example.item for example in report.examples] == [f"u{row}" for row in (3, 6, 0, 1, 2, 4, 5, 7)]
    page = report.path.read_text("utf-8")
    assert (page.count("<audio"), page.count(">confirmed</span>"), page.count(">not confirmed<")) == (16, 2, 6)
    assert "Every failure" in page and "opinion 7" in page


def test_the_terminal_prints_markup_as_text(capsys):
    print_sections([Section("[/a]", "[red]b", {"[/c]": [{"[/d]": "[/e]", "unused": None}]})])
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[/a]", "[red]b", "[/c]", "[/d]", "[/e]"))
    assert "unused" not in printed


def test_the_embedded_audio_is_the_stored_audio_sample_for_sample(awkward):
    embedded = re.findall(r'data:audio/flac;base64,([^"]+)', awkward.path.read_text("utf-8"))
    example = awkward.examples[0]
    (result,) = (result for result in awkward.run.results if result.cell.name == example.cell)
    (record,) = (record for record in result.records if record["id"] == example.item)
    for text, path in zip(embedded, (record["source"], awkward.run.out / record["audio"]), strict=False):
        assert np.array_equal(soundfile.read(io.BytesIO(base64.b64decode(text)))[0], soundfile.read(path)[0])
    assert len(embedded) == 8


def test_a_targeted_run_shows_success_rates_and_no_verdict(tmp_path):
    grid = Grid(tmp_path).add(right(0), params={"targeted": True}, columns=lambda row: {"success": float(row < 5)})
    report = write_report(grid.run())
    page = report.path.read_text("utf-8")
    assert 'id="verdict"' not in page
    assert "25.0% <small>(11.2–46.9)</small>" in page.split('id="success"')[1].split("</section>")[0]
    assert report.pictures["heat_maps"][0].chart.rows["none"]["pgd", "adaptive"].value == 0.25


def test_a_run_with_few_columns_shows_its_own_sections_and_no_file_from_outside(tmp_path):
    out, sparse = tmp_path / "run", dict.fromkeys(("clean_correct", "correct", "clean_prediction"))
    grid = Grid(out).add(
        [1, 0], "asdf", task="asr", traits=Traits(transformation="corpus"), columns=lambda _: sparse, audio=True
    )
    grid.add([1, 0], "gatas", task="asr", traits=Traits(generated=True), columns=lambda _: sparse | {"success": None})
    (out / "figures").mkdir()
    for path in (out / "figures" / "own.png", tmp_path / "outside.png"):
        Image.new("RGB", (2, 2)).save(path)
    figures = {"Own": "figures/own.png", "Gone": "figures/gone.png", "Outside": "../outside.png"}
    write_sections(out, [Section("Failed cases", "Words.", {"Counts": [{"Recogniser": "x", "Failed": 7}]}, figures)])
    report = write_report(grid.run())
    assert report.run.verdicts == []
    assert [picture.caption for picture in report.pictures["study-1"]] == ["Own"]
    assert "<h2>Failed cases</h2>" in report.path.read_text("utf-8")
    assert "| x | 7 |" in (out / "tables" / "failed-cases-counts.md").read_text("utf-8")


def test_a_run_in_which_everything_failed_still_gets_a_page(tmp_path):
    page = write_report(Grid(tmp_path).add([None, None], defense="qt").run()).path.read_text("utf-8")
    assert "There are no results to rank." in page
    assert "Failed, 2 times: out of memory" in page


def test_a_new_report_removes_its_stale_files_and_no_others(tmp_path):
    write_report(Grid(tmp_path).add(right(1), model="old").run())
    (tmp_path / "figures" / "mine.png").touch()
    write_report(Grid(tmp_path).add(right(1), model="new").run())
    assert sorted(path.name for path in tmp_path.glob("figures/*")) == ["heat-map-new-task-csi-ne.png", "mine.png"]
    assert not list(tmp_path.glob("tables/*old*"))


def test_synthetic_voices_and_substitute_encoders_are_named(tmp_path, awkward):
    corpus = synthesise_corpus(tmp_path, speakers=2, utterances=1).name
    traits = Traits(note="FFmpeg's encoder stands in")
    page = write_report(Grid(tmp_path).add([1], defense="aac_c", corpus=corpus, traits=traits).run()).path.read_text(
        "utf-8"
    )
    assert "synthetic voices" in page
    assert "aac_c: FFmpeg's encoder stands in" in html.unescape(page)
    assert "synthetic voices" not in awkward.path.read_text("utf-8")


def test_bench_writes_the_report_and_its_failure_costs_no_result(offsets, tmp_path, monkeypatch, capsys):
    options = ("attacks=fgsm", "defenses=[none,as]", "limit=4", "save_report=true")
    rows = bench_on(offsets, tmp_path, *options)
    assert "Verdict: " in capsys.readouterr().out
    assert "<audio" in (tmp_path / "report.html").read_text("utf-8")

    def fail(*_):
        raise RuntimeError("on purpose")

    monkeypatch.setattr("asr_sr_bench.report.drawing.png", fail)
    assert bench_on(offsets, tmp_path, *options) == rows
    assert "the report failed: RuntimeError: on purpose" in capsys.readouterr().err
    assert not (tmp_path / "report.html").exists()
