"""Whether two runs computed the same thing. If not, a lower cost may only be work left undone."""

from collections.abc import Collection, Iterator

from workbench.errors import unknown
from workbench.results.change import Change
from workbench.results.document import Document
from workbench.results.reproduce import reproduce
from workbench.results.row import Answers, Row, describe

_ALL = "all"


def changed_answers(
    base: Document, new: Document, accept: Collection[str], skipped: Collection[str]
) -> tuple[list[Change], list[str]]:
    """The changes that were not accepted, and remarks on the rest."""
    aspects = dict.fromkeys(name for each in (*base.answers, *new.answers) for name in each.digests)
    for name in set(accept) - {_ALL, *aspects}:
        raise unknown("answer to accept", name, [_ALL, *aspects])
    changes, accepted = [], dict[str, None]()
    for answers, aspect in _differences(base, new):
        if answers.study in skipped:
            continue
        if _ALL in accept or aspect in accept:
            accepted[aspect] = None
            continue
        row = Row(answers.study, answers.variant, answers.params, aspect, None, "")
        text = "is not what the baseline computed"
        changes.append(Change("different answer", row, text, reproduce=reproduce(new, row)))
    remarks = [f"Accepted as meant to change: {', '.join(accepted)}."] if accepted else []
    if changes:
        remarks.append("If an answer was meant to change, pass --accept with its name, or all.")
    if base.rows and bool(base.answers) != bool(new.answers):
        side = "new results hold" if base.answers else "baseline holds"
        remarks.append(f"The {side} no answers, so only costs were compared.")
    return changes, remarks


def _differences(base: Document, new: Document) -> Iterator[tuple[Answers, str]]:
    earlier = {_key(each): each.digests for each in base.answers}
    for each in new.answers:
        for aspect, digest in earlier.get(_key(each), {}).items():
            if each.digests.get(aspect, digest) != digest:
                yield each, aspect


def _key(answers: Answers) -> tuple[str, str, str]:
    return answers.study, answers.variant, describe(dict(sorted(answers.params.items())))
