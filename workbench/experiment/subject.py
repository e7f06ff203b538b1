"""`Subject`: all that a system under study, such as T3, supplies to the general layers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from workbench.base.errors import InputError
from workbench.base.subjects import FileSubject, load_subject, subject_names
from workbench.diagnosis.subject import DiagnosisSubject
from workbench.results.presentation import Presentation
from workbench.results.row import Note
from workbench.results.table import Results
from workbench.shrinking.droppable import ShrinkingSubject

if TYPE_CHECKING:
    from workbench.experiment.plan import SweepPlan
    from workbench.experiment.study import Alias, SourcePart, Study, View
    from workbench.experiment.variants import Variant

LiveOptions = Mapping[str, object]  # which real program to start, and how


class Sample(Protocol):
    """The parts of a user's own file that a sweep measures."""

    @property
    def name(self) -> str: ...
    @property
    def parts(self) -> Mapping[str, "SourcePart"]: ...

    def suits(self, part: str, study: "Study", variant: "Variant") -> bool: ...

    def notes(self, plans: Sequence["SweepPlan"]) -> Iterable[Note]:
        """Why these parts were chosen, and what cannot be measured. It refuses if nothing can."""


@dataclass(frozen=True)
class Headline:
    study: str
    question: str
    view: "View"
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
    """What a subject puts around its studies in the report. Text that is `Markup` stays HTML."""

    title: str = "What it costs"
    introduction: str = ""
    design: Sequence[str] = ()  # what the reader's own file or program is running
    headlines: Sequence[Headline] = ()
    opening: str = ""  # before the headlines
    closing: str = ""  # after the studies
    words: Mapping[str, str] = field(default_factory=dict)  # a glossary
    method: str = ""
    published_title: str = ""
    published: Sequence[PublishedFigure] = ()


class Subject(Presentation, FileSubject, DiagnosisSubject, ShrinkingSubject):
    live_options: Sequence[str] = ()  # the names of those that `run_live` takes

    def frame(self, results: Results) -> Frame:
        return Frame()

    def sample(
        self, source: Path, scratch: Path, wanted: Sequence[str], alias: "Alias | None"
    ) -> Sample:
        raise InputError(f"{source}: nothing that is installed reads a source")

    def run_live(
        self,
        plans: Sequence["SweepPlan"],
        options: LiveOptions,
        source: Path | None,
        alias: "Alias | None",
    ) -> Results:
        """Start and drive the real program, for studies that are `is_live`."""
        raise InputError(f"nothing that is installed runs study {plans[0].study.name!r}")


def subjects() -> list[Subject]:
    return [load_subject(name, Subject) for name in subject_names()]


def subject_of(study: "Study") -> Subject:
    """A user's own study borrows the first subject's sources and real program."""
    return load_subject(study.subject or next(iter(subject_names()), ""), Subject)


def frame_of(results: Results) -> Frame:
    name = next((row.subject for row in results.rows if row.subject), "")
    return load_subject(name, Subject).frame(results)
