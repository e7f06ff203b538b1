"""A scratch Python environment over the user's, so that `--install` leaves theirs as it is."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

_SEE_THROUGH = """
import site, sys, sysconfig, venv
folder = sys.argv[1]
venv.create(folder, clear=True, symlinks=True)
theirs = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
theirs += site.getsitepackages()
ours = f"{folder}/lib/python{sysconfig.get_python_version()}/site-packages/zz-outer.pth"
with open(ours, "w") as file:
    file.write(f"import site; list(map(site.addsitedir, {ascii(theirs)}))")
print(sys.executable, end="")
"""
_LONGEST_SCRIPT = 20_000


def overlay(folder: Path) -> dict[str, str]:
    """The variables that make it the active one. It sees every package and script of theirs."""
    python = shutil.which("python") or shutil.which("python3")
    if python is None or os.name == "nt":
        return {}
    made = subprocess.run([python, "-c", _SEE_THROUGH, folder], capture_output=True, cwd="/")
    if made.returncode:
        return {}
    scripts = Path(os.fsdecode(made.stdout)).parent
    theirs, ours = bytes(scripts / "python"), bytes(folder / "bin/python")
    # A version manager's stand-ins are beside its `python`, and the real scripts elsewhere.
    folders = list(map(Path, os.get_exec_path()))
    folders.insert(folders.index(Path(python).parent), scripts)
    first = {each.name: each for at in reversed(folders) for each in at.glob("*")}
    for name, path in first.items():
        with suppress(OSError):
            if path.stat().st_size < _LONGEST_SCRIPT and not (folder / "bin" / name).exists():
                _adopt(path, folder / "bin" / name, theirs, ours)
    return {"VIRTUAL_ENV": str(folder), "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def _adopt(script: Path, target: Path, theirs: bytes, ours: bytes) -> None:
    """A script such as `pip` names its Python in its first lines, and would go back to that."""
    text = script.read_bytes() if script.is_file() else b""
    if text.startswith(b"#!") and theirs in b"".join(text.split(b"\n")[:2]):
        target.write_bytes(text.replace(theirs, ours, 1))
        target.chmod(0o755)
