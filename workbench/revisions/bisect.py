"""`bisect`: the commit behind the largest change between two revisions."""

import json
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any

from workbench.base.errors import InputError
from workbench.base.files import scratch_directory
from workbench.base.text import counted, show_change, some
from workbench.display.blocks import Block, Paragraph
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Strong, Text
from workbench.results.table import Results
from workbench.revisions.diff import job_of, repository_for
from workbench.revisions.judging import judge
from workbench.revisions.repository import Repository, git, git_output
from workbench.revisions.result import CostChange
from workbench.revisions.sides import Broken, Job, failure_of, measure_or_reuse, tree_of

_COMMIT = re.compile(r"^([\da-f]{40,64})( is the first \w+ commit)?$", re.MULTILINE)
_SHORT, _MOST_NAMED = 10, 8


@dataclass(frozen=True, repr=False)
class Bisection(Displayed):
    """True if one commit was found."""

    page_title = "Which commit changed the cost"

    change: CostChange | None  # the largest between the two ends
    candidates: Sequence[str] = ()  # several, if broken commits hide which it is
    subject: str = ""
    skipped: Sequence[str] = ()

    @property
    def commit(self) -> str | None:
        return self.candidates[0] if len(self.candidates) == 1 else None

    def __bool__(self) -> bool:
        return self.commit is not None

    def blocks(self) -> list[Block]:
        if self.change is None:
            return [Paragraph("No cost differs between the two, so there is no commit to find.")]
        change, short = self.change, [each[:_SHORT] for each in self.candidates]
        found: Text = ("It is commit ", Strong(short[0]), ", ", Name(self.subject))
        if self.commit is None:
            found = f"Broken commits hide which it is. It is one of {some(short, _MOST_NAMED)}."
        moved = f" {change.metric}: {show_change(change.before, change.after, change.unit)}"
        lines: list[Text] = [found, ("From end to end, ", Name(change.place), moved)]
        if change.cause:
            lines.append(("cause: ", Name(change.cause)))
        if change.caller and change.caller != change.cause:
            lines.append(("at ", Name(change.caller), ", in the last revision"))
        if self.skipped:
            names = some([each[:_SHORT] for each in self.skipped], _MOST_NAMED)
            lines.append(f"Skipped {counted(len(self.skipped), 'broken commit')}: {names}.")
        return [Paragraph(*lines)]

    def to_json(self) -> str:
        change = self.change and asdict(self.change)
        lists = {"candidates": list(self.candidates), "skipped": list(self.skipped)}
        return json.dumps({"format": 1, "commit": self.commit, "change": change, **lists})


def bisect(
    good: str,
    bad: str,
    /,
    *,
    command: str | Sequence[str | PathLike[str]] = (),
    fresh: bool = False,
    **options: Any,
) -> Bisection:
    """The first commit at which the largest change is more than half made. Options are `diff`'s."""
    return bisect_with(good, bad, job_of(command, options), fresh)


def bisect_with(good: str, bad: str, job: Job, fresh: bool) -> Bisection:
    if (repository := repository_for(job)) is None:
        raise InputError(Repository.why_not_here())
    ends = [repository.commit_of(name) for name in (good, bad)]
    for name in (name for name, commit in zip((good, bad), ends, strict=True) if not commit):
        raise InputError(f"{name}: no such revision")
    if ends[0] == ends[1] or repository.commits_only_in(*ends):
        raise InputError(f"{good} must be an ancestor of {bad}")
    with scratch_directory() as scratch:

        def measured(commit: str, job: Job) -> Results:
            print(f"Measuring {commit[:_SHORT]}", file=sys.stderr)
            try:
                tree = replace(tree_of(commit, repository, scratch / "one"), name=commit[:_SHORT])
                results = measure_or_reuse(tree, job, fresh=fresh).results
            finally:
                shutil.rmtree(scratch / "one", ignore_errors=True)
            if failure := failure_of(results):
                raise Broken(f"{commit[:_SHORT]}: {failure.partition('; its counts')[0]}")
            return results

        def largest(job: Job) -> CostChange | None:
            before, after = (measured(commit, job) for commit in ends)
            changes = judge(before, after, {}, job.accept).changes
            return next((each for each in changes if not each.accepted), None)

        if (change := largest(job)) and not job.command:  # one scenario is enough from here on
            change = largest(job := _narrowed(job, change)) or change
        if change is None:
            return Bisection(None)
        repository.clone(history := scratch / "history")
        git_output(history, "update-ref", "--no-deref", "HEAD", ends[1])
        said, skipped = git(history, "bisect", "start", "--no-checkout", *ends[::-1]).stdout, []
        while not (found := _COMMIT.findall(said)):
            commit = git_output(history, "rev-parse", "BISECT_HEAD")
            try:
                mark = "bad" if _is_past_halfway(measured(commit, job), change) else "good"
            except Broken as fault:
                print(f"Skipped {fault}", file=sys.stderr)
                mark = "skip"
                skipped.append(commit)
            done = git(history, "bisect", mark, commit)
            if done.returncode and not _COMMIT.search(done.stdout):
                raise InputError(f"git bisect: {done.stderr.strip()}")
            said = done.stdout
    candidates = [commit for commit, is_first in found if is_first] or [each for each, _ in found]
    return Bisection(change, candidates, repository.subject_of(candidates[0]), skipped)


def _narrowed(job: Job, change: CostChange) -> Job:
    return job if job.scenarios or job.set else replace(job, scenarios=[change.study], accept=())


def _is_past_halfway(results: Results, change: CostChange) -> bool:
    wanted = change.study, change.params, change.metric
    value = next((r.value for r in results.rows if (r.study, r.params, r.metric) == wanted), None)
    if value is None:
        raise Broken(f"a commit that has no {change.metric} for that point")
    return abs(value - change.after) < abs(value - change.before)
