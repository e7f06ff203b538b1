"""What users of the release can rely on: all that its README, manual and notebooks show.

These tests import only documented names, so no move inside the package may change them. Never
write `stored/` again: the release made it, and it stands for what is on users' disks.
"""

import gzip
import os
import sys
import tarfile
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    """An empty folder, with `python` and `workbench` on the PATH."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def stored(tmp_path):
    """Unpacks a file or a folder of the release's into the user's folder, and gives its path."""

    def unpack(name):
        path = tmp_path / name
        if (archive := STORED / f"{name}.tar.gz").exists():
            path.mkdir()
            with tarfile.open(archive) as files:
                for each in filter(tarfile.TarInfo.isfile, files):
                    (tmp_path / each.name).write_bytes(files.extractfile(each).read())
        else:
            path.write_bytes(gzip.decompress((STORED / f"{name}.gz").read_bytes()))
        return path

    return unpack
