"""Saved notebooks, opened in a browser with no kernel that remembers them."""

import json

import nbformat
from playwright.sync_api import expect

from tests.end_to_end.test_browser import PATIENCE_MS, lab, page, pytestmark, run_all_cells
from tests.end_to_end.test_notebooks import NOTEBOOKS, plots

__all__ = ["lab", "page", "pytestmark"]

CELLS = [
    """
import time
from workbench.base.progress import progress_bar

with progress_bar("Unfinished", 10, "points") as bar:
    time.sleep(0.6)
    bar.update()
    assert bar.last_print_n == 1, "it was never shown"
""",
    """
from types import SimpleNamespace
from workbench import Parameter, Reading, Study, explore, sweep

study = Study(
    name="shop",
    question="What does an order cost?",
    parameters=[Parameter("n", (1, 2))],
    variants=[SimpleNamespace(name="plain")],
    measure=lambda point: [Reading("lookups", point["n"])],
)
explore(study)
""",
    "sweep(study, n=-1)",
]
REOPEN_WITHOUT_A_KERNEL = """async path => {
    const {context} = jupyterapp.shell.currentWidget
    jupyterapp.shell.currentWidget.dispose()
    context.dispose()
    const panel = await jupyterapp.commands.execute('docmanager:open', {
        path, factory: 'Notebook', kernelPreference: {shouldStart: false, canStart: false}})
    await panel.context.ready
}"""


def draw_every_cell(folder):
    """By default, Lab leaves out those that are scrolled out of sight."""
    settings = folder / ".jupyter/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')


def test_our_notebooks_and_one_that_a_user_saved_reopen_whole(page, lab, tmp_path):
    draw_every_cell(tmp_path)
    mine = tmp_path / "notebooks/mine.ipynb"
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    about = nbformat.read(NOTEBOOKS["00-tour"], as_version=4).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=about), mine)
    *_, error = run_all_cells(page, f"{lab}/lab/tree/notebooks/mine.ipynb?token=test")
    (line,) = error["traceback"]
    assert line.startswith("InputError: n must be a whole number")
    expect(page.get_by_label("open a point")).to_be_visible(timeout=PATIENCE_MS)
    page.evaluate("""async () => {
        const {context} = jupyterapp.shell.currentWidget
        await context.save()
        await context.sessionContext.shutdown()
    }""")
    saved = json.dumps([cell.outputs for cell in nbformat.read(mine, as_version=4).cells])
    assert "jupyter.widget" not in saved and "Unfinished" not in saved

    for name in ("mine", *NOTEBOOKS):
        page.evaluate(REOPEN_WITHOUT_A_KERNEL, f"notebooks/{name}.ipynb")
        page.screenshot(path=tmp_path / "reopened.png")
        panel = page.locator(".jp-NotebookPanel")
        pictures = 1 if name in ("mine", "explorer") else plots(name)
        drawn = panel.locator(".jp-OutputArea img")
        expect(drawn, name).to_have_count(pictures, timeout=PATIENCE_MS)
        expect(panel, name).not_to_contain_text("Error displaying widget")
        expect(panel, name).not_to_contain_text("Loading widget")


SHOWN_CHART = """async image => {
    const bytes = new Uint8Array(await (await fetch(image.src)).arrayBuffer())
    return btoa(Array.from(bytes, byte => String.fromCharCode(byte)).join(''))
}"""


def test_the_explorer_is_saved_with_the_chart_on_show(page, lab, tmp_path):
    draw_every_cell(tmp_path)
    run_all_cells(page, f"{lab}/lab/tree/notebooks/explorer.ipynb?token=test")
    study = page.get_by_label("study", exact=True)
    study.focus()
    study.select_option("invariants")
    rule = page.locator(".widget-html").get_by_role("cell", name="W1", exact=True)
    expect(rule).to_be_visible(timeout=PATIENCE_MS)
    expect(page.get_by_text("Measuring")).to_have_count(0, timeout=PATIENCE_MS)
    page.screenshot(path=tmp_path / "switched.png")
    expect(study).to_be_focused()
    on_show = page.locator(".jp-OutputArea img:visible")
    expect(on_show).to_have_count(1)
    chart = on_show.evaluate(SHOWN_CHART)
    expect(rule).not_to_have_css("padding-right", "0px")

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("jupyterapp.shell.currentWidget.context.sessionContext.shutdown()")
    page.evaluate(REOPEN_WITHOUT_A_KERNEL, "notebooks/explorer.ipynb")
    expect(on_show).to_have_count(1, timeout=PATIENCE_MS)
    page.screenshot(path=tmp_path / "reopened.png")
    assert on_show.get_attribute("src") == f"data:image/png;base64,{chart}"
