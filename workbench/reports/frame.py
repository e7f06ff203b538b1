"""What a subject puts around its studies in the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from workbench.experiment.study import View
from workbench.plugins import Hook
from workbench.results.document import Document


@dataclass(frozen=True)
class Headline:
    study: str
    question: str
    view: View
    roles: Mapping[str, str]  # the variants to compare, and what each is to the reader
    asides: Mapping[str, str] = field(default_factory=dict)  # sentences, under a variant's figure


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
    design: Sequence[str] = ()  # what the reader's own file or program is running
    headlines: Sequence[Headline] = ()
    opening: Markup | str = ""  # after the headlines
    closing: Markup | str = ""  # after the studies
    words: Mapping[str, str] = field(default_factory=dict)  # a glossary
    method: Markup | str = ""
    published_title: str = ""
    published: Sequence[PublishedFigure] = ()


_FRAME = Hook[Callable[[Document], Frame]]("report_frame", lambda _: Frame())


def frame_of(results: Document) -> Frame:
    subject = next((row.subject for row in results.rows if row.subject), "")
    return _FRAME.of(subject)(results)
