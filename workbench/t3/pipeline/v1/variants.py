"""The command models and the projection designs, by name."""

from collections.abc import Iterable
from functools import reduce

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.lean_model import LeanModel
from workbench.t3.pipeline.v1.lean_projection import LeanProjection
from workbench.t3.pipeline.v1.model import CommandModel, Full, Slim, empty_state
from workbench.t3.pipeline.v1.projection import RESCAN, ROUTED, SCOPED
from workbench.t3.pipeline.v1.projectors import Projection

FULL, SLIM, LEAN_MODEL = Full(), Slim(), LeanModel()

MODELS: dict[str, CommandModel] = {each.name: each for each in (FULL, SLIM, LEAN_MODEL)}


def fold_all(model: CommandModel, events: Iterable[Event]) -> Json:
    model, state = model.start(empty_state())
    return reduce(model.fold, map(decode, events), state)


LEAN_PROJECTION = LeanProjection()

PROJECTIONS: dict[str, Projection] = {
    each.name: each for each in (RESCAN, SCOPED, ROUTED, LEAN_PROJECTION)
}
