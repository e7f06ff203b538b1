"""How to ask again for a user's own study or variant, so that a run can be reproduced."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.experiment.study import Study
from workbench.experiment.variants import Variant, resolve_variant
from workbench.results.reproduce import IN_PYTHON_ONLY


def references_to(asked: Iterable[Any], built_in: Sequence[Variant]) -> dict[str, str]:
    """By name: a `module:name`, whose module is `__main__` where no command could import it."""
    found: dict[str, str] = {}
    for each in asked:
        if isinstance(each, str):
            found |= {resolve_variant(each, ()).name: each} if ":" in each else {}
        elif not any(each is known for known in built_in):
            found[resolve_variant(each, ()).name] = _reference(each)
    return found


def _reference(given: Any) -> str:
    is_plain = isinstance(given, type) or getattr(given, "__dict__", None) == {}
    kind = given if isinstance(given, type) else type(given)
    home = getattr(given.measure if isinstance(given, Study) else kind, "__module__", "")
    for module in filter(None, map(sys.modules.get, (home, IN_PYTHON_ONLY))):
        for name, value in list(vars(module).items()):
            if not name.startswith("_") and (value is given or (is_plain and value is kind)):
                return f"{module.__name__}:{name}"
    return f"{IN_PYTHON_ONLY}:{kind.__name__ if is_plain else f'your_{kind.__name__}'}"
