"""One side of a comparison: its tree, measuring it, and reusing what was measured before."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, NotRequired, Self

from platformdirs import user_cache_path
from pydantic import with_config
from typing_extensions import TypedDict

from workbench.base.errors import InputError, option
from workbench.base.files import read_toml, staged
from workbench.base.validation import CLOSED, Scalar, Text, complaint, format_version, validated
from workbench.experiment.task import file_versions
from workbench.probes.python.code_counts import LINES
from workbench.recording.code import CodeCounts, short_path
from workbench.recording.command import run_command
from workbench.recording.observe import Side, Watching
from workbench.recording.record import record_at
from workbench.results.table import Results
from workbench.revisions.changed_lines import CODE_SUFFIXES, files_in
from workbench.revisions.overlay import overlay
from workbench.revisions.repository import Repository

SETTINGS_FILE, WORKING_TREE = "workbench.toml", "the working tree"
_KEPT_SECONDS, _SHORT = 30 * 24 * 3600, 10
# These differ from one shell or CI job to the next, and move no count.
_PASSING = re.compile(
    r"(OLD)?PWD|SHLVL|_|LINES|COLUMNS|(TERM|SSH|TMUX|XDG|GITHUB|RUNNER|ACTIONS|PYTEST_CURRENT).*"
)


class Broken(InputError):
    """A side could not be installed or measured."""


@with_config(CLOSED)
class _DiffTable(TypedDict, total=False):
    command: Text
    install: Text
    scenarios: list[Text]
    set: dict[Text, list[Scalar]]
    databases: list[Text]
    accept: list[Text]
    must_exercise: bool


@with_config(CLOSED)
class _SettingsFile(TypedDict):
    format: NotRequired[Annotated[int, format_version(1)]]
    diff: NotRequired[_DiffTable]


@dataclass(frozen=True)
class Job:
    """What is run on each side: a command, or else a subject's scenarios."""

    command: Sequence[str] = ()
    install: str = ""
    scenarios: Sequence[str] = ()
    set: Mapping[str, Sequence[object]] = field(default_factory=dict)
    databases: Sequence[str] = ()
    accept: Sequence[str] = ()
    must_exercise: bool = False
    node: str | None = None
    runs_at_the_root: bool = False  # as the command of the repository's own file does

    def with_defaults_from(self, folder: Path) -> Self:
        """What was given wins over the repository's own file."""
        if not (path := folder / SETTINGS_FILE).exists():
            return self
        table = dict(validated(_SettingsFile, read_toml(path), path).get("diff", {}))
        try:
            table["command"] = shlex.split(str(table.get("command", "")))
        except ValueError:
            raise complaint(path, ["diff", "command"], "has a quote that is not closed") from None
        table["runs_at_the_root"] = not (self.command or self.scenarios)
        if self.command or self.scenarios:  # for which the file's sizes were not meant
            table = {k: v for k, v in table.items() if k not in ("command", "scenarios", "set")}
        return replace(self, **{k: v for k, v in table.items() if not getattr(self, k)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Tree:
    name: str  # as it was given
    root: Path
    commit: str = ""
    repository: Repository | None = None  # of which it is a scratch copy
    variables: dict[str, str] = field(default_factory=dict)  # of its own environment, once made

    @property
    def folder(self) -> Path:
        return self.root / self.repository.inside if self.repository else self.root


def tree_of(given: str | None, repository: Repository | None, scratch: Path) -> Tree:
    """A revision, a ready folder, or with nothing given the working tree."""
    commit = repository.commit_of(given) if repository and given else ""
    if given and (folder := Path(given).expanduser()).is_dir():
        if commit:
            raise InputError(f"{given} is a folder and a revision; give ./{given} or {given}~0")
        return Tree(given, folder.resolve())
    if repository is None:
        what = f"{given}: no such folder" if given else "give a second folder"
        raise InputError(f"{what}, and {Repository.why_not_here()}")
    if given is None:
        repository.copy_working_tree(scratch)
    elif commit:
        repository.check_out(commit, scratch)
    else:
        hint = "Put `--` before a command" if shutil.which(given) else "Is it fetched?"
        raise InputError(f"{given}: no such revision or folder. {hint}")
    return Tree(given or WORKING_TREE, scratch.resolve(), commit, repository)


@dataclass(frozen=True)
class Measured:
    results: Results
    code: CodeCounts  # the lines that ran, and the files
    is_reused: bool = False


def prepare(tree: Tree, job: Job) -> None:
    """A ready folder is left as it is."""
    if tree.repository is None:
        return
    if not job.install:
        tree.repository.share_ignored(tree.root)
        return
    shell = ["cmd", "/c"] if os.name == "nt" else ["sh", "-c"]
    tree.variables.update(overlay(tree.root.with_name(f"{tree.root.name}-python")))
    variables = os.environ | tree.variables | {"PWD": str(tree.root)}
    status = run_command([*shell, job.install], variables, tree.root)
    if status is None:
        raise KeyboardInterrupt
    if status:
        raise Broken(f"{tree.name}: the install command exited with status {status}")


def measure(tree: Tree, job: Job, lines: Sequence[str] = ()) -> Measured:
    """`lines` are the files whose lines are wanted. The tree has been prepared."""
    code = CodeCounts(tree.root, lines={name: set() for name in lines})
    try:
        results = _record(tree, job, code) if job.command else _play(tree, job, code)
    except InputError as error:
        said = str(error).replace(f"{tree.root}: ", "")
        hint = ". For any other project, give a command after `--`" if "checkout:" in said else ""
        raise Broken(f"{tree.name}: {said}{hint}") from None
    return Measured(results, code)


def measure_or_reuse(tree: Tree, job: Job, *, fresh: bool) -> Measured:
    """Reuse is a convenience, so a cache that cannot be read or written stops nothing."""
    entry = user_cache_path("workbench") / "revisions" / f"{_identity(tree, job)}.json"
    with suppress(InputError):
        if not fresh:
            return Measured(Results.load(entry), CodeCounts(tree.root), is_reused=True)
    prepare(tree, job)
    found = measure(tree, job)
    require_its_own_code(tree, found.code, [tree.repository.root] if tree.repository else [])
    with suppress(OSError, InputError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for old in entry.parent.iterdir():
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
        if not failure_of(found.results):
            with staged(entry) as draft:
                draft.write_text(found.results.to_json(), encoding="utf-8")
    return found


def failure_of(results: Results) -> str:
    return next((note.text for note in results.notes if note.kind == "failure"), "")


def require_its_own_code(tree: Tree, code: CodeCounts, others: Sequence[Path]) -> None:
    """Otherwise the same tree would be measured twice, and nothing would seem to change."""
    for file in map(Path, sorted(code.files)):
        for other in (each for each in others if file.is_relative_to(each)):
            name = file.relative_to(other)
            is_own = file.is_relative_to(tree.root) and not other.is_relative_to(tree.root)
            is_installed = short_path(str(file), other) != name.as_posix()
            if other != tree.root and not (is_own or is_installed) and (tree.root / name).exists():
                raise InputError(
                    f"{tree.name} ran {file}, and not its own {name}. Name files from the "
                    "project's folder, or give each side an environment with "
                    + option("--install", "install=")
                )


def note_installed_copies(tree: Tree, job: Job, code: CodeCounts) -> None:
    """A changed file may have run from `site-packages` instead of from its tree."""
    for file in sorted(each for each in code.files if re.search("(site|dist)-packages", each)):
        package_path = short_path(file, tree.root)
        for name, ran in code.lines.items():
            if not ran and name.removeprefix("src/").removeprefix("lib/") == package_path:
                if not (job.install or Path(file).is_relative_to(tree.root)):
                    raise InputError(
                        f"{tree.name} ran the installed {file}, and not its own {name}. Install "
                        "the project as editable, or give each side an environment with "
                        + option("--install", "install=")
                    )
                code.unseen[LINES] = "the project ran as an installed copy; install it as editable"


def _record(tree: Tree, job: Job, code: CodeCounts) -> Results:
    program, *rest = job.command
    if not tree.folder.is_dir():
        raise InputError(f"it has no folder {tree.folder.relative_to(tree.root)} to run in")
    if os.sep in program and not (tree.folder / program).exists():  # such as .venv/bin/pytest
        program = str(Path(program).absolute())
    in_place_of = tree.repository.root if tree.repository else _editable_twin(tree)
    side = Side(tree.root, tree.folder, list(code.lines), in_place_of, tree.variables)
    watching = Watching(calls=True, by_test=True, databases=job.databases)
    results = record_at([program, *rest], job.set, None, watching, side)
    if results.was_interrupted:
        raise KeyboardInterrupt
    for run in results.code:
        code.add({"lines": {str(tree.root / name): each for name, each in run.lines.items()}})
        code.files |= run.files
        for test, lines in run.lines_by_test.items():
            code.lines_by_test.setdefault(test, set()).update(lines)
        code.unseen |= run.unseen
    about = {key: value for key, value in results.environment.items() if key != "committed_at"}
    about["revision"] = tree.commit[:_SHORT] or tree.name
    return Results(results.rows, about, results.notes, results.settable)


def _editable_twin(tree: Tree) -> Path | None:
    """For a ready folder: the user's own checkout, unless the folder is inside it."""
    here = Repository.here()
    return here.root if here and not tree.root.is_relative_to(here.root) else None


def _play(tree: Tree, job: Job, code: CodeCounts) -> Results:
    from workbench.experiment.plan import make_plan, make_plans
    from workbench.experiment.sweep import run_plans

    plans = make_plans(job.scenarios, live=True)
    known = {name for plan in plans for name in plan.values}
    if unknown := job.set.keys() - known:
        raise InputError(f"no scenario has the setting {min(unknown)}")
    given = list(dict.fromkeys(job.scenarios)) or [plan.study.name for plan in plans]
    plans = [
        make_plan(name, None, {k: v for k, v in job.set.items() if k in plan.values})
        for name, plan in zip(given, plans, strict=True)
    ]
    return run_plans(plans, None, {"checkout": tree.root, "node": job.node, "code": code})


def _identity(tree: Tree, job: Job) -> str:
    """All that can move a side's results: its files, the job, the environment and ourselves."""
    programs = [shutil.which(each) for each in (*job.command[:1], job.node or "node", "python")]
    paths = [Path(each).absolute() for each in programs if each]
    packages = [
        folder
        for program in (*paths, Path(sys.executable))
        for folder in program.parent.parent.glob("lib/python*/site-packages")
    ]
    files: list[Path] = [*paths, *Path(__file__).parents[1].rglob("*.[pc][yj]*")]
    files = [path for path in files if path.suffix != ".pyc"]
    files += [Path(f"{name.partition(':')[0].replace('.', '/')}.py") for name in job.scenarios]
    scripts = [tree.folder / word for word in job.command if word.endswith(CODE_SUFFIXES)]
    if not tree.commit:
        files += [tree.root / name for name in (*files_in(tree.root), "node_modules")]
    if tree.repository and not job.install:
        files += [tree.repository.root / name for name in tree.repository.ignored()]
    parts = (
        tree.commit,
        tree.repository and tree.repository.inside,
        replace(job, accept=(), must_exercise=False),
        sorted(item for item in os.environ.items() if not _PASSING.fullmatch(item[0])),
        file_versions(files),
        [path.read_bytes() for path in scripts if path.is_file()],
        [sorted(each.name for each in folder.glob("*-info")) for folder in packages],
    )
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
