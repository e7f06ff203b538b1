"""The explorer's controls, and the sweep that they ask for."""

from collections.abc import Iterator
from typing import Any

import ipywidgets as widgets

from workbench.experiment.study import Parameter, Study
from workbench.results.metrics import show_setting
from workbench.results.row import is_size
from workbench.text import scalar

_QUICK_SIZES = 3


def labelled(description: str, width: str = "27em") -> dict[str, Any]:
    style = {"description_width": "9em"}
    return {"description": description, "style": style, "layout": {"width": width}}


def controls_for(study: Study) -> list[widgets.Widget]:
    """The first size is swept, and every other parameter is held at one value."""
    sizes = [each for each in study.parameters if is_size(each.quick[0])]
    return [_control(each, each in sizes[:1]) for each in study.parameters]


def settings_of(controls: list[widgets.Widget]) -> dict[str, Any]:
    return {
        each.description: [scalar(text) for text in each.value.split(",") if text.strip()]
        for each in controls
    }


def smaller_sweeps(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """With only the smallest size, then the two smallest, and so on, short of all of them."""
    swept = (name for name, values in settings.items() if all(map(is_size, values)) and values[1:])
    if name := next(swept, None):
        sizes = sorted(settings[name])
        yield from (settings | {name: sizes[:count]} for count in range(1, len(sizes)))


def _control(parameter: Parameter, is_swept: bool) -> widgets.Widget:
    values = [show_setting(each) for each in parameter.quick]
    options = {"tooltip": parameter.about, **labelled(parameter.name)}
    if parameter.closed or isinstance(parameter.quick[0], bool):
        return widgets.Dropdown(options=values, **options)
    text = ", ".join(values[: _QUICK_SIZES if is_swept else 1])
    return widgets.Text(text, continuous_update=False, **options)
