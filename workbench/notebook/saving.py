"""Leaves the explorer's controls out of a saved notebook. `workbench lab` loads it into Jupyter.

Controls live in the kernel. A file that still names them reopens with "Error displaying widget".
"""

import sys
from typing import Any

import nbformat

NEEDS_A_KERNEL = "Run this notebook to get the explorer's controls."
_CONTROLS = "application/vnd.jupyter.widget-view+json"


def drop_controls(notebook: Any) -> None:
    """Any other widget is the user's own, and stays."""
    for cell in notebook.get("cells", ()):
        for output in cell.get("outputs", ()):
            shown = output.get("data", {})
            if shown.get("text/plain") in (NEEDS_A_KERNEL, [NEEDS_A_KERNEL]):
                shown.pop(_CONTROLS, None)


def _before_saving(model: Any, **_: object) -> None:
    if model.get("type") == "notebook":
        drop_controls(model.get("content") or {})


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(_before_saving)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


if __name__ == "__main__":  # for `make notebooks`, which saves without a server
    saved = nbformat.read(sys.argv[1], as_version=4)  # type: ignore[no-untyped-call]
    drop_controls(saved)
    nbformat.write(saved, sys.argv[1])  # type: ignore[no-untyped-call]
