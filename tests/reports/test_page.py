"""The report in Chromium: on a laptop, on a phone, in the dark and on paper."""

import io
import shutil

import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from workbench import Results, diagnose, write_incident
from workbench.experiment.catalog import studies
from workbench.reports.report import report_html

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]

A4_INSIDE_ITS_MARGINS = 688
SMALLEST_CHART_TEXT = """Math.min(...[...document.querySelectorAll('svg text')]
    .map(t => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a))"""
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"


def beyond_the_edge(page, selector):
    return page.locator(selector).evaluate_all("""all => all.filter(each => {
        const box = each.getBoundingClientRect()
        return box.left < 0 || box.right > innerWidth + 1 }).map(each => each.textContent)""")


@pytest.fixture(scope="module")
def pages(baseline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    found = diagnose(write_incident("cumulative-tool-output", folder / "state.sqlite"))
    (folder / "default.html").write_text(report_html(baseline, studies()), encoding="utf-8")
    own = report_html(Results((), {"source": found.source}), [], found)
    (folder / "diagnosis.html").write_text(own, encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def opened(name, width, **options):
            page, requests = (
                browser.new_page(viewport={"width": width, "height": 768}, **options),
                [],
            )
            page.on("request", lambda request: requests.append(request.url))
            page.goto(address := (folder / f"{name}.html").as_uri())
            assert requests == [address]
            return page

        yield opened
        browser.close()


def test_the_first_screen_answers_three_questions(pages):
    cards = pages("default", 1366).locator(".card").all()
    assert len(cards) == 3
    for card in cards:
        box = card.locator("svg").bounding_box()
        assert box["height"] > 200 and box["y"] + box["height"] <= 768
        assert card.locator("dt").all_inner_texts() == ["T3 before", "T3 after", "ours"]


@pytest.mark.parametrize("name", ["default", "diagnosis"])
def test_on_a_phone_charts_can_be_read_and_the_page_does_not_scroll_sideways(pages, name):
    (page := pages(name, 390)).evaluate(OPEN_ALL)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert 10 <= page.evaluate(SMALLEST_CHART_TEXT) < 16
    assert beyond_the_edge(page, "svg text") == []


@pytest.mark.parametrize("name", ["default", "diagnosis"])
def test_on_paper_folded_tables_show_with_all_their_columns(pages, name):
    page = pages(name, A4_INSIDE_ITS_MARGINS)
    hidden = "[...document.querySelectorAll('table')].filter(t => !t.checkVisibility()).length"
    assert page.evaluate(hidden) > 3
    page.emulate_media(media="print")
    assert page.evaluate(hidden) == 0 and beyond_the_edge(page, "th, td, svg") == []
    assert page.evaluate(SMALLEST_CHART_TEXT) >= 8


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_chart_follows_the_colour_scheme(pages, scheme):
    chart = pages("default", 1366, color_scheme=scheme).locator(".card svg").first
    brightness = imread(io.BytesIO(chart.screenshot()))[..., :3].mean(axis=2)
    paper = brightness[0, 0]
    assert (paper > 0.5) == (scheme == "light")
    assert (abs(brightness - paper) > 0.7).sum() > 200  # the axes and their labels
