"""T3 as a `Subject`. Each method imports what it needs, since most jobs need few of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.experiment.subject import Frame, LiveOptions, Sample, Subject
from workbench.results.presentation import Compared, Design, Imported
from workbench.results.row import Row
from workbench.shrinking.droppable import Dropper
from workbench.t3.files import homes
from workbench.t3.reporting import presentation

if TYPE_CHECKING:
    from workbench.diagnosis.names import Names
    from workbench.diagnosis.reader import Reader
    from workbench.diagnosis.result import Diagnosis
    from workbench.experiment.plan import SweepPlan
    from workbench.experiment.study import Alias
    from workbench.results.table import Results


class T3(Subject):
    study_order, labels, looks = presentation.STUDY_ORDER, presentation.LABELS, presentation.LOOKS
    live_options = ("checkout", "node", "heap_causes", "keep")

    def design_of(self, row: Row) -> Design | None:
        return presentation.introduce(row)

    def trust(self, row: Row) -> str:
        return presentation.trust(row)

    def is_over_by_design(self, row: Row) -> bool:
        """These wires send tool output, to show what T3's transfer ceilings prevent."""
        return row.variant in ("raw", "windowed")

    def comment_sections(self, compared: Compared) -> Iterable[str]:
        from workbench.t3.reporting.transfer import comment_sections

        return comment_sections(compared)

    def import_results(self, root: dict[str, Any], path: Path) -> Imported | None:
        from workbench.t3.reporting.transfer import import_results

        return import_results(root, path)

    def frame(self, results: "Results") -> Frame:
        from workbench.t3.reporting.frame import report_frame

        return report_frame(results)

    def live_database(self) -> Path:
        return homes.live_database()

    def stale_warning(self, path: Path) -> str | None:
        return homes.stale_warning(path)

    def write_database(self, source: Path, target: Path) -> None:
        from workbench.t3.files.reader import open_source
        from workbench.t3.files.replay import replay

        with open_source(source) as opened:
            replay(opened, target)

    def examine_database(
        self, path: Path, reader: "Reader", names: "Names", *, full: bool
    ) -> "Diagnosis":
        from workbench.t3.diagnosis.examine import examine_log

        return examine_log(path, reader, names, full=full)

    def examine_other(self, path: Path, names: "Names", *, full: bool) -> "Diagnosis":
        from workbench.t3.files.traces import is_trace

        if is_trace(path):
            from workbench.t3.traces.examine import examine_trace

            return examine_trace(path, names)
        from workbench.t3.diagnosis.examine import examine_log

        return examine_log(path, None, names, full=full)

    def dropper(self) -> Dropper:
        from workbench.t3.shrinking.dropper import T3Dropper

        return T3Dropper()

    def sample(
        self, source: Path, scratch: Path, wanted: Sequence[str], alias: "Alias | None"
    ) -> Sample:
        from workbench.t3.files.threads import sample_source

        return sample_source(source, scratch, wanted, alias)

    def run_live(
        self,
        plans: Sequence["SweepPlan"],
        options: LiveOptions,
        source: Path | None,
        alias: "Alias | None",
    ) -> "Results":
        from workbench.t3.server.runner import measure_checkouts

        return measure_checkouts(plans, options, source, alias)


SUBJECT = T3()
