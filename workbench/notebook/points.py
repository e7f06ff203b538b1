"""Points that were measured once, so that a sweep which overlaps an earlier one does less."""

import shutil
import weakref
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from workbench.experiment.plan import Plan
from workbench.experiment.point import Point
from workbench.experiment.study import Observation, Study, ViewerFile
from workbench.experiment.variants import Variant
from workbench.results.row import Params


class MeasuredPoints:
    """Kept in this process, so sweep with `jobs=1`. A failed or stopped point is not kept."""

    def __init__(self) -> None:
        self._known: dict[object, list[Observation]] = {}
        # New points often share a history with old ones. It is removed when this is collected.
        self._fixtures = Path(mkdtemp(prefix="workbench-"))
        weakref.finalize(self, shutil.rmtree, self._fixtures, ignore_errors=True)

    def covers(self, plan: Plan) -> bool:
        return all(_key(plan.study, *point) in self._known for point in plan.points())

    def reusing(self, study: Study) -> Study:
        """The study with this memory, and without timings, which take longer than all the rest."""

        def measure(point: Point[Any]) -> list[Observation]:
            key = _key(study, point.variant, point.params)
            if key not in self._known:
                # A viewer's file would keep the point's whole trace alive.
                found = study.measure(replace(point, shared=self._fixtures))
                self._known[key] = [each for each in found if not isinstance(each, ViewerFile)]
            return self._known[key]

        return replace(study, measure=measure, time=None)


def _key(study: Study, variant: Variant, params: Params) -> object:
    return study.name, type(variant), variant.name, *params.items()
