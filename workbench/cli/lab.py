"""The command that opens the notebooks."""

import shutil
from pathlib import Path

import typer

from workbench import bundled
from workbench.cli.options import remark
from workbench.files import staged


def lab(context: typer.Context) -> None:
    """Open JupyterLab on ./notebooks, copying them here if absent.

    Any other option, such as --no-browser or --port, goes to JupyterLab.
    """
    from jupyterlab.labapp import LabApp

    folder = Path("notebooks")
    folder.mkdir(exist_ok=True)
    for notebook in sorted(bundled.NOTEBOOKS.glob("*.ipynb")):
        if not (folder / notebook.name).exists():
            with staged(folder / notebook.name) as draft:
                shutil.copyfile(notebook, draft)
            remark(f"Copied {folder / notebook.name}")
    # The working directory stays the root, so that files beside the notebooks can be opened too.
    arguments = ["--LabApp.default_url=/lab/tree/notebooks/00-tour.ipynb", *context.args]
    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]
