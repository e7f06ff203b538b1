"""From the outcomes of a run's points to its results."""

from collections.abc import Iterable, Iterator, Sequence

from workbench.experiment import notes
from workbench.experiment.notes import Measured
from workbench.experiment.plan import Plan
from workbench.experiment.sources import Alias
from workbench.results.document import scenario_key
from workbench.results.row import Answers, Note
from workbench.results.table import Results

_DIGEST_CHARACTERS = 16


def gathered(
    plans: Sequence[Plan],
    measured: Measured,
    environment: dict[str, str],
    remarks: Iterable[Note],
    alias: Alias | None,
) -> Results:
    studies = [plan.study for plan in plans]
    return Results(
        tuple(row for _, outcome in measured for row in outcome.rows),
        environment | {scenario_key(each.name): each.scenario for each in studies if each.scenario},
        (
            *remarks,
            *(note for study in studies for note in notes.agreement(study.name, measured)),
            *(note for study in studies for note in notes.conclusions(study, measured)),
            *notes.failures(measured),
        ),
        {plan.study.name: list(plan.values) for plan in plans},
        {name: reference for plan in plans for name, reference in plan.references.items()},
        () if alias else tuple(_answers(measured)),  # a digest could confirm a guess at content
        predictions=tuple(row for _, outcome in measured for row in outcome.predictions),
    )


def _answers(measured: Measured) -> Iterator[Answers]:
    for task, outcome in measured:
        if digests := {key: each[:_DIGEST_CHARACTERS] for key, each in outcome.answers.items()}:
            yield Answers(task.study, task.variant.name, task.params, digests)
