"""Scratch copies of a repository's revisions. The repository itself is only ever read."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from workbench.base.errors import InputError

_LARGEST_IGNORED_BYTES = 100_000_000
_CACHES = (".cache", ".vite", ".vite-temp")  # which a run would write to


def git(folder: Path, *arguments: str | Path) -> "subprocess.CompletedProcess[str]":
    # A hook's variables would point it at the user's index, and even `status` writes to that.
    own = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}
    own.pop("GIT_WORK_TREE", None)
    command = ["git", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}", *arguments]
    return subprocess.run(
        command,
        cwd=folder,
        env=own | {"LC_ALL": "C"},
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    )


def git_output(folder: Path, *arguments: str | Path) -> str:
    if (done := git(folder, *arguments)).returncode:
        raise InputError(f"git {arguments[0]}: {done.stderr.strip().rpartition(chr(10))[2]}")
    return done.stdout.removesuffix("\n")


@dataclass(frozen=True)
class Repository:
    root: Path
    inside: Path  # the working directory, from the root

    @classmethod
    def here(cls) -> Self | None:
        found = git(Path.cwd(), "rev-parse", "--show-toplevel")
        root = Path(found.stdout.removesuffix("\n")).resolve()
        return None if found.returncode else cls(root, Path.cwd().resolve().relative_to(root))

    @staticmethod
    def why_not_here() -> str:
        said = git(Path.cwd(), "rev-parse").stderr.partition("\n")[0].removeprefix("fatal: ")
        is_absent = said.startswith("not a git repository") or not said
        return f"{Path.cwd()} is not in a Git repository" if is_absent else f"Git says: {said}"

    def commit_of(self, revision: str) -> str:
        """Empty if there is none."""
        asked = "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        return git(self.root, "rev-parse", *asked).stdout.strip()

    def commits_only_in(self, one: str, other: str) -> int:
        return int(git_output(self.root, "rev-list", "--count", f"{other}..{one}"))

    def subject_of(self, commit: str) -> str:
        return git_output(self.root, "show", "--no-patch", "--format=%s", commit)

    def clone(self, target: Path) -> None:
        """`git worktree` would leave its entry in the repository, if we were killed."""
        git_output(target.parent, "init", "--quiet", target)
        paths = "rev-parse", "--path-format=absolute", "--git-path"
        objects = git_output(self.root, *paths, "objects")
        (target / ".git/objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
        tags = git_output(
            self.root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"
        )
        (target / ".git/packed-refs").write_bytes(os.fsencode(tags and f"{tags}\n"))
        for name in ("shallow", "info/sparse-checkout"):
            if (own := Path(git_output(self.root, *paths, name))).exists():
                (target / ".git" / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(own, target / ".git" / name)
        if git(self.root, "config", "--bool", "core.sparseCheckout").stdout.strip() == "true":
            git_output(target, "config", "core.sparseCheckout", "true")

    def check_out(self, commit: str, target: Path) -> None:
        self.clone(target)
        git_output(target, "checkout", "--quiet", "--detach", commit)

    def copy_working_tree(self, target: Path) -> None:
        """With its edits, and the new files that Git does not ignore."""
        self.check_out(self.commit_of("HEAD"), target)
        status = git_output(self.root, "status", "--porcelain", "-z", "-uall", "--no-renames")
        names = [entry[3:] for entry in status.split("\0") if entry]
        for name in names:
            if not (target / name).is_dir() or (target / name).is_symlink():
                (target / name).unlink(missing_ok=True)
        for name in names:
            _copy(self.root / name, target / name)

    def ignored(self) -> Iterator[str]:
        """What a run may need too: `node_modules`, and loose files such as a built extension."""
        listing = git_output(
            self.root, "ls-files", "-z", "-oi", "--exclude-standard", "--directory"
        )
        for name in filter(None, listing.split("\0")):
            path = self.root / name
            is_loose = path.is_file() and path.stat().st_size <= _LARGEST_IGNORED_BYTES
            if path.name == "node_modules" or (is_loose and path.suffix != ".pyc"):
                yield name

    def share_ignored(self, target: Path) -> None:
        for name in self.ignored():
            source, copy = self.root / name, target / name
            if copy.parent.is_dir() and not os.path.lexists(copy):
                (_link_packages if source.is_dir() else _copy)(source, copy)


def _copy(source: Path, target: Path) -> None:
    if source.is_symlink() or source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        shutil.copy2(source, target, follow_symlinks=False)


def _link_packages(source: Path, target: Path) -> None:
    """A workspace's own packages are relative links, and so lead into the copy."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_symlink():
            (target / entry.name).symlink_to(entry.readlink())
        elif entry.name.startswith("@") or entry.name == ".bin":
            _link_packages(entry, target / entry.name)
        elif entry.name not in _CACHES:
            (target / entry.name).symlink_to(entry)
