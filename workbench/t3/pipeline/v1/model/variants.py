"""The command models by name."""

from collections.abc import Iterable
from functools import reduce

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model.full import Full
from workbench.t3.pipeline.v1.model.lean import Lean
from workbench.t3.pipeline.v1.model.slim import Slim
from workbench.t3.pipeline.v1.model.state import CommandModel, empty_state

FULL, SLIM, LEAN = Full(), Slim(), Lean()

MODELS: dict[str, CommandModel] = {each.name: each for each in (FULL, SLIM, LEAN)}


def fold_all(model: CommandModel, events: Iterable[Event]) -> Json:
    model, state = model.start(empty_state())
    return reduce(model.fold, map(decode, events), state)
