"""The lines of code that differ between two trees, and which of them ran."""

import ast
import filecmp
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.revisions.repository import git

CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_LEAST_SHARE = 0.25  # of the changed lines. Below it, a change counts as not exercised
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")
_TEST = re.compile(
    r"(^|/)(tests?|__tests__)/|(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$"
    r"|\.(test|spec|d)\.\w+$"
)
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_JS_COMMENT = re.compile(r"^[ \t]*/\*.*?\*/", re.DOTALL | re.MULTILINE)
# A formatter puts a declaration's later lines further in, and its closing bracket at the start.
_JS_DECLARATION = re.compile(
    r"^([ \t]*)(import\b[^(.]|export\s*(type\s*)?[{*]|(export\s+)?(declare|interface|type)\s+\w)"
    r".*(\n\1[ \t]+.*)*(\n\1[})>].*)?",
    re.MULTILINE,
)
_JS_NO_CODE = re.compile(r"[\s\[\](){},;]*((else|try|finally)\s*\{)?\s*(//.*)?")
# Loops, and what the runtime does in one step. No count of calls sees how much they are given.
_IN_BULK = re.compile(
    rb"\[\s*(\.\.\.|\*\w)|\bJSON\.(stringify|parse)\(|\b(structuredClone|Array\.from|sorted)\("
    rb"|\.(concat|slice|copy|indexOf|index)\(|\.(sort|toSorted)\(\)|\b(\w+) = \5 \+ \["
    rb"|^\s*(for|while)\b"
)


class Hunk(NamedTuple):
    old: range
    new: range


@dataclass(frozen=True)
class ChangedFile:
    hunks: Sequence[Hunk]
    lines: Mapping[int, range]  # the changed lines of code. One ran if any of its range did

    def is_changed(self, line: int) -> bool:
        return any(line in hunk.new for hunk in self.hunks)

    def hunk_at(self, line: int) -> Hunk:
        """Or the nearest, for a line that stands for a removal."""
        return min(
            self.hunks, key=lambda each: max(each.new.start - line, line - each.new.stop + 1)
        )

    def lines_run(self, ran: Collection[int]) -> set[int]:
        return {line for line, span in self.lines.items() if any(each in ran for each in span)}

    def renumbered(self, line: int) -> int:
        """Where a line of the old file is in the new one."""
        shift = 0
        for old, new in self.hunks:
            if line in old:
                return new.start + min(line - old.start, max(len(new) - 1, 0))
            if line >= old.stop:
                shift = new.stop - old.stop
        return line + shift


Changes = Mapping[str, ChangedFile]  # by path, from the root


@dataclass(frozen=True)
class Lines:
    file: str
    lines: list[int]


@dataclass(frozen=True)
class Reach:
    changed_lines: int
    ran: int
    not_run: list[Lines]

    @property
    def is_exercised(self) -> bool:
        return self.ran >= _LEAST_SHARE * self.changed_lines


def reach_of(changes: Changes, ran: Mapping[str, Collection[int]]) -> Reach:
    missed = (
        Lines(name, sorted(file.lines.keys() - file.lines_run(ran.get(name, ()))))
        for name, file in changes.items()
    )
    not_run, total = [e for e in missed if e.lines], sum(len(e.lines) for e in changes.values())
    return Reach(total, total - sum(len(each.lines) for each in not_run), not_run)


def only_edit_that_ran(changes: Changes, ran: Mapping[str, Collection[int]]) -> str:
    """Its first line. It is to blame even for a cost that names no line of the project's."""
    starts: dict[tuple[str, Hunk], str] = {}
    for name, file in changes.items():
        for line in sorted(file.lines_run(ran.get(name, ()))):
            starts.setdefault((name, file.hunk_at(line)), f"{name}:{line}")
            if len(starts) > 1:
                return ""
    return "".join(starts.values())


def uncounted_work(root: Path, changes: Changes, ran: Mapping[str, Collection[int]]) -> list[str]:
    """The changed lines that ran, and that may loop, copy, sort or encode with no call."""
    found = []
    for name, file in changes.items():
        lines = sorted(filter(file.is_changed, file.lines_run(ran.get(name, ()))))
        texts = (root / name).read_bytes().split(b"\n") if lines else []
        found += [f"{name}:{n}" for n in lines if _IN_BULK.search(b"".join(texts[n - 1 : n]))]
    return found


def is_a_test(name: str) -> bool:
    return bool(_TEST.search(name))


def files_in(root: Path) -> Iterator[str]:
    """Without installed packages, hidden folders and environments."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_THE_PROJECTS)
            and not Path(folder, name, "pyvenv.cfg").exists()
        )
        paths = (Path(folder, name) for name in sorted(files))
        yield from (path.relative_to(root).as_posix() for path in paths if path.is_file())


def changes_between(base: Path, new: Path) -> Changes:
    """A file that was only moved has no change, and a test has no lines that must run."""
    old_names, names = ([n for n in files_in(e) if n.endswith(CODE_SUFFIXES)] for e in (base, new))
    gone = [base / name for name in sorted(set(old_names) - set(names))]
    moved, namesakes = {path.read_bytes() for path in gone}, {path.name: path for path in gone}
    found = {}
    for name in names:
        before, after = base / name, new / name
        if before.is_file():
            if filecmp.cmp(before, after, shallow=False):
                continue
        elif after.read_bytes() in moved:
            continue
        else:
            before = namesakes.get(after.name, before)
        hunks = _hunks(before if before.is_file() else Path(os.devnull), after)
        found[name] = ChangedFile(hunks, {} if is_a_test(name) else _lines(before, after, hunks))
    return found


def _hunks(before: Path, after: Path) -> list[Hunk]:
    def span(start: str, count: str) -> range:
        """Git gives an empty one by the line before it."""
        length = int(count or 1)
        return range(int(start) + (not length), int(start) + (length or 1))

    options = "--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U0"
    text = git(after.parent, "diff", *options, "--ignore-space-at-eol", "--", before, after).stdout
    return [Hunk(span(a, b), span(c, d)) for a, b, c, d in _HUNK.findall(text)]


def _lines(before: Path, after: Path, hunks: Sequence[Hunk]) -> dict[int, range]:
    old_code, code = _code_in(before), _code_in(after)
    lines: dict[int, range] = {}
    for old, new in hunks:
        added = [line for line in new if line in code]
        if not added and any(line in old_code for line in old):
            # What was removed would have run if the code beside it does.
            added = sorted(code, key=lambda line: abs(line - new.start + 0.4))[:1]
        lines |= {line: code[line] for line in added}
    return lines


def _code_in(path: Path) -> dict[int, range]:
    """Leaves out blank lines, comments, imports and types."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        source = path.read_bytes()
        if path.suffix == ".py":
            return _python_code(source)
        return _javascript_code(source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))
    return {}


def _python_code(source: bytes) -> dict[int, range]:
    """A line belongs to its innermost statement, and a function's heading to its body."""
    code: dict[int, range] = {}
    for node in ast.walk(ast.parse(source)):  # outer statements come first
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            body = getattr(node, "body", None)
            span = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            is_a_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            own = range(span.start, body[0].lineno) if body else span
            if not _runs_nothing(node):
                code |= dict.fromkeys(own, range(own.stop, span.stop) if is_a_function else own)
    texts = source.splitlines()
    return {n: span for n, span in code.items() if texts[n - 1].strip()[:1] not in (b"", b"#")}


def _runs_nothing(node: ast.AST) -> bool:
    is_a_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_a_type = isinstance(node, ast.AnnAssign) and node.value is None
    silent = ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.ClassDef
    return is_a_docstring or is_a_type or isinstance(node, silent)


def _javascript_code(text: str) -> dict[int, range]:
    for pattern in (_JS_COMMENT, _JS_DECLARATION):
        text = pattern.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = enumerate(text.split("\n"), 1)
    return {n: range(n, n + 1) for n, line in lines if not _JS_NO_CODE.fullmatch(line)}
