"""`diff`: what a change cost, at which line, and what of it was not exercised."""

import shlex
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError, checked
from workbench.base.files import scratch_directory
from workbench.base.text import counted, some
from workbench.probes.python.code_counts import CODE_METRICS, LINES
from workbench.recording.code import CodeCounts
from workbench.results.row import TESTS, several
from workbench.results.summary import still_growing
from workbench.results.table import Results
from workbench.results.verdict import Verdict, grouped, where
from workbench.revisions.changed_lines import (
    CODE_SUFFIXES,
    Changes,
    changes_between,
    files_in,
    is_a_test,
    only_edit_that_ran,
    reach_of,
    uncounted_work,
)
from workbench.revisions.judging import Judged, allowing_for, judge
from workbench.revisions.repository import Repository
from workbench.revisions.result import Growing, MeasuredDiff, Problem
from workbench.revisions.sides import (
    Broken,
    Job,
    Measured,
    Tree,
    failure_of,
    measure,
    measure_or_reuse,
    note_installed_copies,
    prepare,
    require_its_own_code,
    tree_of,
)

_MOST_GROWING, _MOST_NAMED = 5, 5
_PROBLEMS = ("error", "over budget", "unseen", "missing", "different answer")


@checked
def diff(
    base: str | PathLike[str],
    new: str | PathLike[str] | None = None,
    /,
    *,
    command: str | Sequence[str | PathLike[str]] = (),
    fresh: bool = False,
    **options: Any,
) -> MeasuredDiff:
    """Measure two revisions or ready folders alike. `new` is the working tree by default.

    Without a `command`, T3's scenarios are played. The options are those of the command line:
    `install`, `set`, `scenarios`, `databases`, `accept`, `must_exercise` and `node`.
    """
    return diff_with(str(base), new if new is None else str(new), job_of(command, options), fresh)


def job_of(command: str | Sequence[str | PathLike[str]], options: dict[str, Any]) -> Job:
    words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    lists = {k: several(options[k]) for k in options.keys() & {"scenarios", "databases", "accept"}}
    sizes = {name: several(values) for name, values in options.get("set", {}).items()}
    given: dict[str, Any] = options | lists | {"set": sizes}
    job = Job(words, **given)
    if job.command and job.scenarios:
        raise InputError("give scenarios or a command, and not both")
    here = Repository.here()
    return job.with_defaults_from(here.root if here else Path.cwd())


def repository_for(job: Job) -> Repository | None:
    here = Repository.here()
    return replace(here, inside=Path()) if here and job.runs_at_the_root else here


def diff_with(base: str, new: str | None, job: Job, fresh: bool) -> MeasuredDiff:
    repository = repository_for(job)
    with scratch_directory() as scratch:
        # Of one length, since a program may store its own path.
        before = tree_of(base, repository, scratch / "old")
        after = tree_of(new, repository, scratch / "new")
        remarks = [*_lend_scripts(before, after, job), *_if_not_an_ancestor(before, after)]
        changes = changes_between(before.root, after.root)
        wanted = [name for name, file in changes.items() if file.lines]
        old = _whole(before, job, measure_or_reuse(before, job, fresh=fresh))
        require_its_own_code(before, old.code, [after.root])
        prepare(after, job)
        now = _whole(after, job, measure(after, job, wanted))
        others = [before.root, *([repository.root] if repository and after.repository else [])]
        require_its_own_code(after, now.code, others)
        note_installed_copies(after, job, now.code)
        judged = _judged_with_care((before, after), old, now, job, changes)
        if not judged.changes and (bulk := uncounted_work(after.root, changes, now.code.lines)):
            remarks.append(
                "A loop that calls nothing is not counted, nor what the runtime copies, sorts or "
                "encodes in one step. Check by eye for work that grows, "
                f"at {some(bulk, _MOST_NAMED)}."
            )
    if old.is_reused:
        remarks.append(f"The results of {before.name} were reused. --fresh measures them again.")
    why_unseen = now.code.unseen.get(LINES, "") if wanted else ""
    edit = "" if why_unseen else only_edit_that_ran(changes, now.code.lines)
    remarks += [note.text for note in now.results.notes if note.kind == "remark"]
    return MeasuredDiff(
        format=1,
        changes=[replace(each, caller=each.caller or edit or None) for each in judged.changes],
        reach=None if why_unseen else reach_of(changes, now.code.lines),
        why_no_reach=why_unseen,
        ran_only_in_new_tests=_ran_only_in(judged.new_tests, changes, now.code),
        only_edit=edit,
        problems=list(_problems(judged.verdict)),
        growing=list(_growing(judged.new)),
        remarks=list(dict.fromkeys([*judged.remarks, *remarks, f"{judged.verdict.title}."])),
        names=(before.name, after.name),
        must_exercise=job.must_exercise,
        of_scenarios=not job.command,
        base=old.results,
        new=now.results,
        tables=list(judged.verdict.subjects_tables()),
    )


def _judged_with_care(
    trees: tuple[Tree, Tree], old: Measured, now: Measured, job: Job, changes: Changes
) -> Judged:
    """A change in cost may come from the tests, and not from the code."""
    (before, after), bases, news = trees, [old.results], [now.results]

    def again(tree: Tree, runs: list[Results]) -> Judged:
        if not failure_of(results := measure(tree, job).results):
            runs.append(results)
        return judge(*allowing_for(bases, news), changes, job.accept)

    judged = judge(old.results, now.results, changes, job.accept)
    # Tests may draw random data or start threads, so a change must show in a second run too.
    if any(each.study == TESTS for each in judged.changes):
        judged = again(after, news)
        if judged.changes and all(each.metric in CODE_METRICS for each in judged.changes):
            if old.is_reused:
                prepare(before, job)
            judged = again(before, bases)
        return judged
    is_one_whole = job.command and TESTS not in now.results.distinct("study")
    if judged.changes and is_one_whole and after.repository and _give_the_same_tests(before, after):
        said = "The tests changed too, and are not told apart. "
        if failure_of(results := measure(after, job).results):
            said += f"Those of {before.name} fail on {after.name}, so a new one counts as a cost."
        else:
            judged = judge(old.results, results, changes, job.accept)
            said += f"So those of {before.name} were run on both."
        return replace(judged, remarks=[*judged.remarks, said])
    return judged


def _give_the_same_tests(source: Tree, target: Tree) -> bool:
    """To a scratch tree. Whether any differed."""
    theirs, ours = (
        {name: (tree.root / name).read_bytes() for name in filter(is_a_test, files_in(tree.root))}
        for tree in (source, target)
    )
    for name in (name for name in {*theirs, *ours} if theirs.get(name) != ours.get(name)):
        (path := target.root / name).unlink(missing_ok=True)  # which may be a link
        if name in theirs:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source.root / name, path)
    return theirs != ours


def _ran_only_in(tests: Collection[str], changes: Changes, code: CodeCounts) -> int:
    elsewhere = defaultdict(set)
    for test, lines in code.lines_by_test.items():
        for file, line in () if test in tests else lines:
            elsewhere[file].add(line)
    return reach_of(changes, code.lines).ran - reach_of(changes, elsewhere).ran if tests else 0


def _problems(verdict: Verdict) -> Iterator[Problem]:
    if verdict.is_empty:
        yield Problem("missing", "", "", "The two have no measurement in common.", "")
    for each, others in grouped([each for each in verdict.changes if each.kind in _PROBLEMS]):
        yield Problem(each.kind, each.row.study, each.row.metric, each.text, where(each, others))


def _growing(results: Results) -> Iterator[Growing]:
    for text, *blame in still_growing(results.rows)[:_MOST_GROWING]:
        yield Growing(text.removesuffix(". "), *map(str, blame or ("", "")))


def _whole(tree: Tree, job: Job, measured: Measured) -> Measured:
    """One failed scenario leaves the others worth comparing. A failed command leaves nothing."""
    if job.command and (failure := failure_of(measured.results)):
        said = failure.removesuffix("; its counts are partial.")
        raise CommandFailed(f"{tree.name}: {said[0].lower()}{said[1:]}, so nothing was compared")
    return measured


class CommandFailed(Broken):
    """It is a failed check, where other faults are bad input."""


def _lend_scripts(before: Tree, after: Tree, job: Job) -> Iterator[str]:
    """The script that shows a change is often as new as the change."""
    for word in (word for word in job.command if word.endswith(CODE_SUFFIXES)):
        source, target = after.folder / word, (before.folder / word).resolve()
        is_scratch = before.repository and target.is_relative_to(before.root)
        if is_scratch and source.is_file() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)
            yield f"{before.name} has no {word}, so that of {after.name} was run on both."


def _if_not_an_ancestor(before: Tree, after: Tree) -> Iterator[str]:
    if before.commit and (repository := after.repository):
        newer = after.commit or "HEAD"
        extra = repository.commits_only_in(before.commit, newer)
        if extra and repository.commits_only_in(newer, before.commit):
            yield (
                f"{before.name} has {counted(extra, 'commit')} that {after.name} lacks, whose "
                "costs are in this comparison too. `git merge-base` gives a base without them."
            )
