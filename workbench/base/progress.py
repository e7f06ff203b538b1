"""Progress bars: only for a terminal's stderr or a notebook, and only once work proves slow."""

import os
import sys
from typing import Any


class _NotebookLine:
    """A line of a cell's output, which each write replaces and a blank one removes.

    tqdm's own widget turns red if work ends below its total, and is an error in a saved notebook.
    """

    encoding = "utf-8"

    def __init__(self, display: Any) -> None:
        self._handle, self._is_shown = display.DisplayHandle(), False

    def write(self, text: str) -> None:
        if text.startswith("\r"):
            show = self._handle.update if self._is_shown else self._handle.display
            show({"text/plain": text.strip()} if text.strip() else {"text/html": ""}, raw=True)
            self._is_shown = True


def progress_bar(label: str, total: float | None, unit: str) -> Any:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # a second thread would make the memory probe keep every allocation

    place: dict[str, Any] = {}
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        place = {"file": _NotebookLine(ipython.display), "ncols": 90, "position": 0}
    return Bar(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=0.5,
        leave=False,
        disable=bool(os.environ.get("TQDM_DISABLE")) or None,
        **place,
    )
