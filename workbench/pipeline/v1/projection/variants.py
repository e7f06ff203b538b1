"""The projection designs by name."""

from workbench.pipeline.v1.projection.lean.design import Lean
from workbench.pipeline.v1.projection.projector import Projection
from workbench.pipeline.v1.projection.t3 import RESCAN, ROUTED, SCOPED

LEAN = Lean()

PROJECTIONS: dict[str, Projection] = {each.name: each for each in (RESCAN, SCOPED, ROUTED, LEAN)}
