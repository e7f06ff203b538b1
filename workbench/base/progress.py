"""Progress bars: on stderr, only for a terminal or a notebook, and only once work proves slow."""

import os
from typing import Any


def progress_bar(label: str, total: float | None, unit: str) -> Any:
    from tqdm.auto import tqdm

    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=0.5,
        leave=False,
        disable=bool(os.environ.get("TQDM_DISABLE")) or None,
    )
