"""Points that were measured once, so that a sweep which overlaps an earlier one does less."""

from dataclasses import replace
from typing import Any

from workbench.experiment.point import Point
from workbench.experiment.study import Observation, Study, ViewerFile


class MeasuredPoints:
    """Kept in this process, so sweep with `jobs=1`. A failed or stopped point is not kept."""

    def __init__(self) -> None:
        self._known: dict[object, list[Observation]] = {}

    def reusing(self, study: Study) -> Study:
        """The study with this memory, and without timings, which take longer than all the rest."""

        def measure(point: Point[Any]) -> list[Observation]:
            key = study.name, type(point.variant), point.variant.name, *point.params.items()
            if key not in self._known:
                # A viewer's file would keep the point's whole trace alive.
                found = study.measure(point)
                self._known[key] = [each for each in found if not isinstance(each, ViewerFile)]
            return self._known[key]

        return replace(study, measure=measure, time=None)
