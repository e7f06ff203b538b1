"""Every kind of page in Chromium: on a laptop, on a phone, in the dark and on paper."""

import io
import shutil

import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from tests.reports.kinds import a_diff, builds, checkouts, recording, released
from workbench import History, Results, diagnose, write_incident
from workbench.display.flame import flame_graph
from workbench.experiment.catalog import studies
from workbench.reports.report import report_html
from workbench.reports.saved import write_saved

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]

A4_INSIDE_ITS_MARGINS = 688
SMALLEST_CHART_TEXT = """Math.min(...[...document.querySelectorAll('svg text')]
    .map(t => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a))"""
KINDS = "default checkouts diagnosis recording wide comparison diff tuning history flame".split()
SCROLLING = """[...document.querySelectorAll('.scroll')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"""
BROKEN_WORDS = """() => {
    const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)
    for (let node; node = texts.nextNode();) {
        if (!node.parentElement.closest('td, th')) continue
        for (const word of node.data.matchAll(/\\b[A-Za-z]{2,24}\\b/g)) {
            const range = new Range()
            range.setStart(node, word.index)
            range.setEnd(node, word.index + word[0].length)
            const lines = new Set([...range.getClientRects()].filter(r => r.width).map(r => r.top))
            if (lines.size > 1) broken.push(word[0])
        }
    }
    return broken
}"""
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"


def beyond_the_edge(page, selector):
    return page.locator(selector).evaluate_all("""all => all.filter(each => {
        const box = each.getBoundingClientRect()
        return box.left < 0 || box.right > innerWidth + 1 }).map(each => each.textContent)""")


@pytest.fixture(scope="module")
def pages(baseline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    found = diagnose(write_incident("cumulative-tool-output", folder / "state.sqlite"))
    for name, saved in {"base": recording(), "new": recording(2), "two": checkouts()}.items():
        saved.save(folder / f"{name}.json")
    recording(10**5).save(folder / "wide.json")
    (folder / "diff.json").write_text(a_diff().to_json(), encoding="utf-8")
    released("tuning", folder)

    def of(*names):
        files = [folder / f"{name}.json" for name in names]
        return write_saved(files, folder / "report").read_text(encoding="utf-8")

    stacks = {
        ("main (a.py)", "load (a.py)", f"load_part_{n} (a.py)"): 10**6 // n for n in range(1, 30)
    }
    drawn = {
        "default": report_html(baseline, studies()),
        "checkouts": of("two"),
        "diagnosis": report_html(Results((), {"source": found.source}), [], found),
        "recording": of("base"),
        "wide": of("wide"),
        "comparison": of("base", "new"),
        "diff": of("diff"),
        "tuning": of("tuning"),
        "history": History.load(builds(folder / "runs")).to_html(),
        "flame": flame_graph("Heap", stacks, {stack[-1]: size for stack, size in stacks.items()}),
    }
    for name, html in drawn.items():
        (folder / f"{name}.html").write_text(html, encoding="utf-8")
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


@pytest.mark.parametrize("name", KINDS)
def test_on_a_laptop_a_phone_and_paper_everything_can_be_read(pages, name):
    page = pages(name, 1280)
    for width, media in ((A4_INSIDE_ITS_MARGINS, "print"), (1280, "screen"), (390, "screen")):
        page.set_viewport_size({"width": width, "height": 768})
        page.emulate_media(media=media)
        if media == "screen":  # paper opens them by itself
            page.evaluate(OPEN_ALL)
        hidden = "[...document.querySelectorAll('table')].filter(t => !t.checkVisibility()).length"
        assert page.evaluate(hidden) == 0
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(SCROLLING) == [] and page.evaluate(BROKEN_WORDS) == []
        assert beyond_the_edge(page, "th, td, svg text") == []
        assert name == "flame" or 9 <= page.evaluate(SMALLEST_CHART_TEXT) < 16
    page.close()


def test_on_a_phone_a_recordings_numbers_keep_their_columns(pages):
    page = pages("wide", 390)
    rows = page.locator("[data-grid] tbody tr").all()
    lefts = {tuple(td.bounding_box()["x"] for td in each.locator("td").all()) for each in rows}
    assert len(rows) == 3 and len(lefts) == 1


def test_the_parts_of_a_box_in_a_flame_graph_lie_side_by_side(pages):
    page = pages("flame", 1280)
    first, second = (page.get_by_title(f"load_part_{n} (").bounding_box() for n in (1, 2))
    assert first["y"] == second["y"] and first["width"] == pytest.approx(2 * second["width"], 0.02)


def test_those_checks_see_a_broken_word_and_a_table_that_scrolls(pages):
    page = pages("tuning", 390)
    page.add_style_tag(content="table { width: 9em } td, th { overflow-wrap: anywhere }")
    assert "touched" in page.evaluate(BROKEN_WORDS)
    page.add_style_tag(content="table { width: 60em }")
    assert page.evaluate(SCROLLING)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_chart_follows_the_colour_scheme(pages, scheme):
    chart = pages("default", 1366, color_scheme=scheme).locator(".card svg").first
    brightness = imread(io.BytesIO(chart.screenshot()))[..., :3].mean(axis=2)
    paper = brightness[0, 0]
    assert (paper > 0.5) == (scheme == "light")
    assert (abs(brightness - paper) > 0.7).sum() > 200  # the axes and their labels
