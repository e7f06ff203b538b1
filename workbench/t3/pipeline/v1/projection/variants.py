"""The projection designs by name."""

from workbench.t3.pipeline.v1.projection.lean.design import Lean
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.t3 import RESCAN, ROUTED, SCOPED

LEAN = Lean()

PROJECTIONS: dict[str, Projection] = {each.name: each for each in (RESCAN, SCOPED, ROUTED, LEAN)}
