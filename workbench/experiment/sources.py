"""What a sweep needs of a user's own file. A subject knows how to read one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from workbench.errors import InputError
from workbench.experiment.variants import Variant
from workbench.plugins import Hook

Alias = Callable[[str], str]  # hides a thread's id


class SourceThread(Protocol):
    """One part of a source, copied into a database of its own."""

    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def log_head(self) -> int:
        """The sequence of the source's last event."""

    @property
    def has_whole_log(self) -> bool:
        """If not, its tables are right, but its events would not rebuild them."""

    def suits(self, variant: Variant) -> bool: ...


@dataclass(frozen=True)
class Sample:
    name: str
    threads: Mapping[str, SourceThread]
    remarks: list[str]


Sampler = Callable[[Path, Path, Sequence[str], Alias | None], Sample]
_SAMPLER = Hook[Sampler | None]("sample_source", None)


def sample_of(source: Path, scratch: Path, wanted: Sequence[str], alias: Alias | None) -> Sample:
    for sampler in filter(None, _SAMPLER.of_each()):
        return sampler(source, scratch, wanted, alias)
    raise InputError(f"{source}: nothing that is installed reads a source")
