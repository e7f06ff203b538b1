"""What a study's `measure` is given: one variant, at one setting of each parameter."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from typing_extensions import TypeVar

from workbench.experiment.sources import SourceThread
from workbench.experiment.variants import Variant
from workbench.files import staged
from workbench.results.row import Params

V = TypeVar("V", bound=Variant, covariant=True, default=Variant)


@dataclass(frozen=True)
class Point(Generic[V]):
    """`point[name]` is a parameter's value."""

    variant: V
    params: Params
    scratch: Path  # an empty folder for this point alone
    shared: Path  # a folder for the whole sweep
    thread: SourceThread | None = None  # with a source, the part of it to measure

    def __getitem__(self, name: str) -> Any:
        return self.params[name]

    def fixture(self, key: str, build: Callable[[Path], object]) -> Path:
        """A file that `build` writes once for all of the sweep's points. Do not change it."""
        path = self.shared / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not path.exists():
            with staged(path) as draft:
                build(draft)
        return path
