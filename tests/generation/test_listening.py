"""The listening study: its page, and the ratings that come back."""

import os
import shutil
from dataclasses import replace

import pytest

from asr_sr_bench.commands.main import bench
from asr_sr_bench.errors import UserError
from asr_sr_bench.generation.listening import conditions_by_code, write_kit
from asr_sr_bench.generation.naturalness import _dnsmos
from asr_sr_bench.generation.ratings import Rating, ratings_table, read_ratings
from asr_sr_bench.results.run import load_run
from tests.generation.runs import arguments, rows

pytestmark = pytest.mark.usefixtures("no_trimmings")
HEADER = "Participant_ID,Folder,File,MOS_Technical,MOS_Semantic\n"


@pytest.mark.browser
def test_the_listening_page_is_blind_shuffled_and_offline_and_its_ratings_make_the_table(study, tmp_path, monkeypatch):
    from playwright.sync_api import sync_playwright

    folder, options = study
    html, key = (folder / "out" / "listening.html").read_text(), conditions_by_code(folder / "out")
    assert set(key.values()) == {"reference", *(row["attack"] for row in rows(folder))}
    (sentence,) = {row["Folder"] for row in rows(folder, "listening_key.csv")}
    assert all(row["l0"] != "0" for row in rows(folder) if row["id"] == sentence)
    assert not any(word in html for word in ("gatas", "kenansville", "reference", "Red foxes"))
    orders, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"])
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        for score, listener in ((2, '=1+1,"<b>x</b>'), (4, "007")):
            page.goto((folder / "out" / "listening.html").as_uri())
            page.fill("#listener", listener)
            page.press("#listener", "Enter")
            orders.append(page.evaluate("[...document.querySelectorAll('section')].map((s) => s.dataset.code)"))
            for code in orders[-1]:
                technical = 5 if key[code] == "reference" else score
                page.dispatch_event(f"[name={code}-technical][value='{technical}']", "click")
                page.dispatch_event(f"[name={code}-semantic][value='1']", "click")
            assert page.inner_text("#progress") == f"{listener}: {len(key)} of {len(key)} clips rated"
            with page.expect_download() as download:
                page.click("#save")
            download.value.save_as(tmp_path / f"{score}.csv")
        seconds = page.evaluate("""() => new Promise((done, fail) => {
            const audio = document.querySelector("audio");
            Object.assign(audio, {onloadedmetadata: () => done(audio.duration), onerror: fail, preload: "auto"}).load();
        })""")
    assert seconds > 0.5 and orders[0] != orders[1]
    assert all(url.startswith(("file:", "data:", "blob:")) for url in requests)
    assert {rating.listener for rating in read_ratings([tmp_path], key)} == {"'=1+1,\"<b>x</b>", "007"}
    monkeypatch.setattr("asr_sr_bench.generation.naturalness._dnsmos", _dnsmos)  # so that the study's cells are found
    copy = shutil.copytree(folder / "out", tmp_path / "copy" / "out")
    for given in ([f"generation.ratings={tmp_path}"], []):
        (copy / "opinion_scores.csv").unlink(missing_ok=True)
        assert bench([*options, *given, f"out={copy}"]) == 0
        table = {row["Condition"]: row for row in rows(tmp_path / "copy", "opinion_scores.csv")}
        scores = [(table[name]["Technical"], table[name]["Technical deviation"]) for name in ("reference", "gatas")]
        assert scores == [("5.0", "0.0"), ("3.0", "1.0")]


@pytest.mark.browser
def test_a_listener_can_take_a_break_is_led_to_open_questions_and_hears_one_clip_at_a_time(study):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"])
        page, saved = browser.new_page(viewport={"width": 360, "height": 600}), []
        page.on("download", lambda download: saved.append(download.suggested_filename))

        def start(listener):
            page.goto((study[0] / "out" / "listening.html").as_uri())
            page.fill("#listener", listener)
            page.press("#listener", "Enter")
            return page.locator(":checked").count()

        start("Anna")
        for question in range(3):
            page.locator("fieldset").nth(question).locator("input").first.press("Space")
        assert (start("anna"), start("王芳")) == (3, 0)
        page.dblclick("#save")
        page.locator("input[type=radio]").first.press("Space")
        page.click("#save")
        assert "Clip 1 has an open question" in page.inner_text("#progress") and not saved
        assert page.evaluate("document.activeElement.name").endswith("semantic")
        with page.expect_download():
            page.click("#save")
        assert saved == ["ratings-王芳.csv"]
        playing = """async () => {
            const players = [...document.querySelectorAll("audio")];
            for (const audio of players.slice(0, 2)) await Object.assign(audio, {muted: true, loop: true}).play();
            return players.filter((audio) => !audio.paused).map((audio) => audio.ariaLabel);
        }"""
        assert page.evaluate(playing) == ["Clip 2"]
        page.locator("audio").first.focus()
        while page.evaluate("document.activeElement.id") != "save":
            assert page.evaluate(
                "document.activeElement.getBoundingClientRect().bottom <= end.getBoundingClientRect().top"
            )
            page.keyboard.press("Tab")


@pytest.mark.browser
def test_two_tabs_under_one_id_keep_each_others_answers(study):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"]).new_context()

        def tab():
            page = context.new_page()
            page.goto((study[0] / "out" / "listening.html").as_uri())
            page.fill("#listener", "Anna")
            page.press("#listener", "Enter")
            return page

        tabs = [tab(), tab()]
        for question, page in enumerate(tabs):
            page.locator("fieldset").nth(question).locator("input").nth(question).press("Space")
        for page in [*tabs, tab()]:
            page.locator(":checked").nth(1).wait_for()
            assert [radio.input_value() for radio in page.locator(":checked").all()] == ["1", "2"]


def test_a_second_folder_adds_to_the_first(tmp_path):
    def scores(folder, lines):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "ratings.csv").write_text(HEADER + lines)
        status = bench(arguments(tmp_path, "max_queries=2", "limit=1", f"generation.ratings={tmp_path / folder}"))
        (row,) = rows(tmp_path, "opinion_scores.csv")
        return status, row["Listeners"], row["Technical"], row["Semantic"]

    assert scores("monday", "ann,1,reference,5,\nbob,1,reference,4,4") == (0, "2", "4.5", "4.0")
    assert scores("tuesday", "cy,1,reference,3,4\nAnn,1,reference,,1\nbob,1,reference,4,4") == (0, "3", "4.0", "3.0")
    with pytest.raises(UserError, match=r'"ann" rated this clip differently in .*ratings.json'):
        (tmp_path / "late.csv").write_text(HEADER + "ann,1,reference,1,1")
        read_ratings([tmp_path / "late.csv"], {}, tmp_path / "out")


def test_every_condition_is_scored_on_the_same_sentences():
    ratings = [
        Rating("ann", "1", "reference", 4, 4),
        Rating("ann", "1", "gatas", 3, None),
        Rating("ann", "2", "reference", 1, 2),  # the search found nothing for this one
        Rating("ann", "3", "reference", 5, 5),
        Rating("ann", "3", "gatas", 4, 2),
    ]
    table = {row["Condition"]: (row["Technical"], row["Semantic"]) for row in ratings_table(ratings, numeric=True)}
    assert table == {"gatas": (3.5, 2), "reference": (4.5, 5)}


def test_the_page_plays_only_sentences_that_every_method_edited(study, tmp_path):
    run = load_run(shutil.copytree(study[0] / "out", tmp_path / "out"))
    results = {result.cell.label("attack"): result for result in run.results}
    first, second, *_ = results["gatas"].judged
    first["l0"], second["l0"] = 0, 1
    write_kit(replace(run, results=[results["gatas"]]), 1)
    played = {(row["Folder"], row["Condition"]) for row in rows(tmp_path, "listening_key.csv")}
    assert played == {(second["id"], "reference"), (second["id"], "gatas")}


def test_a_search_that_found_nothing_is_neither_played_nor_scored(tmp_path):
    (tmp_path / "ratings.csv").write_text(HEADER + "a,1,gatas_fast,5,5\na,1,reference,4,4\n")
    more = ["model.ear.tolerance=9", "max_queries=2", "limit=1", "generation.listening_sentences=1"]
    assert bench(arguments(tmp_path, *more, f"generation.ratings={tmp_path / 'ratings.csv'}")) == 0
    for name in ("listening_key.csv", "opinion_scores.csv"):
        assert [row["Condition"] for row in rows(tmp_path, name)] == ["reference"]


def test_several_saves_of_one_listener_are_one_and_empty_files_stop_nothing(tmp_path):
    saves = [HEADER + "anna,1,GATAS,4,", HEADER + "Anna,1,GATAS,4,2\nAnna,2,GATAS,,", HEADER, ""]
    for number, text in enumerate(saves):
        (tmp_path / f"{number}.csv").write_text(text)
    (row,) = ratings_table(read_ratings([tmp_path], {}), numeric=True)
    assert list(row.values()) == ["GATAS", 1, 1, 4.0, 0.0, 1, 2.0, 0.0]


def test_ratings_are_read_as_people_save_them(tmp_path):
    text = "Study 1\n\nFile;participant id;Folder;MOS_Semantic;MOS_Technical\nGATAS;a;1;4,0;5\n;;;;\nGatas;b;1,0;;2\n"
    (path := tmp_path / "ratings.csv").write_text(text, encoding="utf-16")
    (row,) = ratings_table(read_ratings([path, path], {}))
    assert {rating.sentence for rating in read_ratings([path], {})} == {"1"}
    assert list(row.values()) == ["GATAS", 2, 2, "3.50 ± 1.50", 1, "4.00 ± 0.00"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,1,GATAS,6,1", 'line 2: MOS_Technical is "6"'),
        (HEADER + "a,1,GATAS,4,5,1", "line 2: 6 cells"),
        (HEADER + ",1,GATAS,4,5", "Participant_ID is empty"),
        (HEADER + "a,1,clip-0123,4,5", "not on any page"),
        (HEADER + "a,1,GATAS,4,5\na,1,GATAS,4,4", "line 3: .* differently in .*line 2"),
        (HEADER, "holds no ratings"),
        ("a,1,GATAS,4,5", "no header row"),
    ],
)
def test_doubtful_ratings_are_refused(tmp_path, text, message):
    (tmp_path / "ratings.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_ratings([tmp_path / "ratings.csv"], {})
