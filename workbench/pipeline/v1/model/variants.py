"""The command models by name."""

from collections.abc import Iterable
from functools import reduce

from workbench.pipeline.store.event import Event
from workbench.pipeline.transport.jsontext import Json
from workbench.pipeline.v1.events import decode
from workbench.pipeline.v1.model.full import Full
from workbench.pipeline.v1.model.slim import Slim
from workbench.pipeline.v1.model.state import CommandModel, empty_state

FULL, SLIM = Full(), Slim()

MODELS: dict[str, CommandModel] = {FULL.name: FULL, SLIM.name: SLIM}


def fold_all(model: CommandModel, events: Iterable[Event]) -> Json:
    return reduce(model.fold, map(decode, events), empty_state())
