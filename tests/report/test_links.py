"""From each weakness on a card to its table and its clip, in Chromium."""

import os

import numpy as np
import pytest

import asr_sr_bench as asb
from tests.report.test_report import BROKEN_FIGURES, QUIET_BROWSER

LAYOUTS = {"wide": (1280, "screen"), "phone": (390, "screen"), "print": (718, "print")}  # A4 less margins of 1 cm
WITHIN_THE_WIDTH = """element => {
    const box = element.getBoundingClientRect();
    return element.checkVisibility() && box.left >= 0 && box.right <= innerWidth;
}"""
PLAYED_SECONDS = """async audio => {
    audio.muted = true;
    await audio.play();
    await new Promise(done => audio.addEventListener("timeupdate", done));
    return audio.currentTime;
}"""


def hear(clip):
    """It mishears clips whose length a room has changed, and invents words for silence."""
    if not np.abs(np.asarray(clip)).any():
        return "Thank you."
    return "Red boxes chase a hen." if len(clip) < 3000 else "Red foxes chase a hen."


@pytest.fixture
def audit(offsets, tmp_path):
    clips = [{"audio": str(path), "text": "Red boxes chase a hen."} for path in sorted(offsets.glob("up/[0-5].wav"))]
    options = {"channels": ["room"], "channel_draws": 1, "attacks": ["random"], "wandb": {"mode": "disabled"}}
    return asb.evaluate(asb.Transcriber(hear), clips, preset="audit", out=tmp_path, **options)


@pytest.mark.browser
def test_each_weakness_on_a_card_leads_to_its_figure_and_to_a_clip_that_fails_and_plays(audit):
    from playwright.sync_api import sync_playwright

    weaknesses = [finding for finding in audit.findings if finding.is_weakness]
    assert "in a room" in [finding.condition for finding in weaknesses] and len(weaknesses) > 1
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"], args=QUIET_BROWSER)
        page = browser.new_page(offline=True)
        for width, media in LAYOUTS.values():
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            page.goto((audit.out / "card.html").as_uri())
            links = dict(page.locator("a:visible").evaluate_all("links => links.map(link => [link.hash, link.href])"))
            for finding in weaknesses:
                row = follow(page, links[f"#table-{finding.id}"]).locator("xpath=ancestor::tr")
                figure = row.locator("td", has_text=str(finding.estimate)).first
                assert figure.evaluate(WITHIN_THE_WIDTH) and is_in_view(figure)

                example = follow(page, links[f"#clip-{finding.id}"])
                assert is_in_view(example.locator("h3")) and finding.sentence in example.inner_text()
                assert example.locator(".heard").last.locator("mark").count() > 0
                assert example.locator("audio").last.evaluate(WITHIN_THE_WIDTH)
                assert example.locator("audio").last.evaluate(PLAYED_SECONDS) > 0
            assert page.evaluate(BROKEN_FIGURES) == []
            cells = page.locator("details[open] td:not(:empty)")
            assert cells.evaluate_all(f"cells => cells.every({WITHIN_THE_WIDTH})")
        browser.close()


def follow(page, address):
    """The element that a link leads to."""
    page.goto(address)
    return page.locator(":target")


def is_in_view(element):
    return 0 <= element.bounding_box()["y"] < 800
