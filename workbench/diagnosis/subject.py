"""What a subject supplies, so that its own files get its own rules."""

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.base.errors import InputError

if TYPE_CHECKING:
    from workbench.diagnosis.names import Names
    from workbench.diagnosis.reader import Reader
    from workbench.diagnosis.result import Diagnosis


class DiagnosisSubject:
    def examine_database(
        self, path: Path, reader: "Reader", names: "Names", *, full: bool
    ) -> "Diagnosis | None":
        """None leaves it to the general rules. `reader` may be of an unpacked copy of `path`."""
        return None

    def examine_other(self, path: Path, names: "Names", *, full: bool) -> "Diagnosis":
        """Whatever is not a database, such as a log."""
        raise InputError(f"{path}: not a SQLite database")
