"""What a command printed with `--json`, read back and made a page."""

from pathlib import Path

from workbench.base.files import read_json
from workbench.base.validation import validated
from workbench.reports.folder import DATA, write_folder
from workbench.results.table import Results
from workbench.revisions.result import Diff

Saved = Results | Diff


def load_saved(path: Path) -> Saved:
    root = validated(dict[str, object], read_json(path), path)
    return Diff.load(path) if "reach" in root else Results.load(path)


def write_saved(saved: Saved, source: Path, folder: Path) -> Path:
    is_there = (folder / DATA).exists() and (folder / DATA).samefile(source)
    return write_folder(folder, saved.to_html(), None if is_there else saved.to_json())
