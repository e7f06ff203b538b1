"""JupyterLab in headless Chromium. Screenshots are left in the test's folder."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import command

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE_MS = 120_000
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1300, "height": 1500})
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The address of `workbench lab`, with a token, in an empty folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / ".jupyter"))
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *("--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True"),
        # Nothing may call out for news, updates or extensions.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with subprocess.Popen(command("lab", *options), cwd=tmp_path, stderr=subprocess.PIPE) as server:
        assert any(b"is running at" in line for line in server.stderr)
        while server.poll() is None and not is_listening(port):  # it says so a moment early
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
        server.terminate()
        server.communicate()


def run_all_cells(page, url):
    page.goto(url)
    page.wait_for_function("""() => window.jupyterapp?.shell.currentWidget
        ?.sessionContext?.session?.kernel?.status === 'idle'""")
    return page.evaluate("""async () => {
        await jupyterapp.commands.execute('notebook:clear-all-cell-outputs')
        await jupyterapp.commands.execute('notebook:run-all-cells')
        return jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap(c => c.outputs ?? [])
    }""")


def test_lab_opens_the_tour_which_runs_and_the_explorer_follows_its_controls(page, lab, tmp_path):
    outputs = run_all_cells(page, f"{lab}/?token=test")
    assert "00-tour" in page.title()
    assert not [each for each in outputs if each["output_type"] == "error"]
    assert sum("image/png" in each.get("data", ()) for each in outputs) >= 1
    page.screenshot(path=tmp_path / "tour.png")

    run_all_cells(page, f"{lab}/lab/tree/notebooks/explorer.ipynb?reset")
    chart = page.locator("img.widget-image")
    before = chart.get_attribute("src")
    page.get_by_label("activities").fill("4, 8, 16")
    page.keyboard.press("Enter")
    expect(page.get_by_label("open a point")).to_contain_text("activities=16", timeout=PATIENCE_MS)
    assert chart.get_attribute("src") != before
    page.screenshot(path=tmp_path / "explorer.png")

    page.get_by_label("activities").fill("200000")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Measuring…")).to_be_visible(timeout=PATIENCE_MS)
    page.evaluate("jupyterapp.commands.execute('kernelmenu:interrupt')")
    expect(page.get_by_role("button", name="Measure again")).to_be_visible(timeout=PATIENCE_MS)
    expect(chart).to_be_hidden()
    page.screenshot(path=tmp_path / "interrupted.png")
