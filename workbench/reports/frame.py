"""What a subject puts around its studies in the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from workbench.plugins import Hook
from workbench.results.document import Document


@dataclass(frozen=True)
class PublishedFigure:
    what: str
    published: str
    ours: str
    difference: str
    source: str


@dataclass(frozen=True)
class Frame:
    title: str = "What it costs"
    introduction: Markup | str = ""
    method: Markup | str = ""
    sections: Markup | str = ""  # that follow the findings
    published_title: str = ""
    published: Sequence[PublishedFigure] = ()


_FRAME = Hook[Callable[[Document], Frame]]("report_frame", lambda _: Frame())


def frame_of(results: Document) -> Frame:
    subject = next((row.subject for row in results.rows if row.subject), "")
    return _FRAME.of(subject)(results)
