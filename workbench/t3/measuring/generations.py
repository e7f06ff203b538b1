"""Studies that measure both of T3's generations, each with its own variants."""

from workbench.experiment.study import Measure, Parameter
from workbench.experiment.variants import Variant
from workbench.results.row import Params
from workbench.t3.pipeline.generations import generation_of

GENERATION = Parameter("generation", ("v1", "v2"), about="of T3's pipeline", closed=True)


def of_its_generation(variant: Variant, params: Params) -> bool:
    return params["generation"] == generation_of(variant)


def by_generation(v1: Measure, v2: Measure) -> Measure:
    return lambda point: (v2 if generation_of(point.variant) == "v2" else v1)(point)
