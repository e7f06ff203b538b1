"""Whether two runs computed the same thing. If not, a lower cost may only be work left undone."""

from collections.abc import Collection, Iterator

from workbench.results.change import Change
from workbench.results.document import Document
from workbench.results.reproduce import reproduce
from workbench.results.row import Answers, Row, describe


def changed_answers(base: Document, new: Document, skipped: Collection[str]) -> Iterator[Change]:
    earlier = {_key(each): each.digests for each in base.answers if each.study not in skipped}
    for answers in new.answers:
        for aspect, digest in earlier.get(_key(answers), {}).items():
            row = Row(answers.study, answers.variant, answers.params, aspect, None, "")
            if aspect not in answers.digests:
                yield Change("missing", row, "is an answer that only the baseline has")
            elif answers.digests[aspect] != digest:
                text = "is not what the baseline computed"
                yield Change("different answer", row, text, reproduce=reproduce(new, row))


def about_answers(base: Document, new: Document) -> Iterator[str]:
    if base.rows and bool(base.answers) != bool(new.answers):
        side = "new results hold" if base.answers else "baseline holds"
        yield f"The {side} no answers, so only costs were compared."


def _key(answers: Answers) -> tuple[str, str, str]:
    return answers.study, answers.variant, describe(dict(sorted(answers.params.items())))
