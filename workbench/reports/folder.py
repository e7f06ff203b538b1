"""A report's folder: its page, and the results behind it. Only an earlier report is replaced."""

from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import read_json, staged
from workbench.base.validation import validated

PAGE, DATA = "index.html", "results.json"
_SIGNATURE = b'<meta name="generator" content="projection-workbench">'


def check_destination(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: not a folder")
    page, data = folder / PAGE, folder / DATA
    is_a_report = False
    if page.is_file():
        with page.open("rb") as file:
            is_a_report = _SIGNATURE in file.read(400)
    if page.exists() and not is_a_report:
        raise _stays(page)
    if data.exists() and not (is_a_report and _is_ours(data)):
        raise _stays(data)


def _is_ours(data: Path) -> bool:
    return validated(dict[str, object], read_json(data), data).get("format") == 1


def _stays(path: Path) -> InputError:
    return InputError(f"{path}: not part of an earlier report, so it stays; choose another --out")


def write_folder(folder: Path, html: str, results: str | None) -> Path:
    """With no `results`, those that are there stay."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with staged(folder / PAGE) as page:
        page.write_text(html, encoding="utf-8", errors="replace")
        if results is not None:
            with staged(folder / DATA) as data:
                data.write_text(results, encoding="utf-8")
    return folder / PAGE
