"""Outputs of T3 Code's own code. They are not part of this project, so these tests may skip."""

import gzip
import json
import os
import zlib
from pathlib import Path

import pytest

DEFAULT = Path(__file__).parents[3] / "shared" / "reference"


class Reference:
    def __init__(self, root):
        self.root = root

    def path(self, name):
        """The file, gzipped or not; None if the data has neither."""
        return next((p for p in (self.root / name, self.root / f"{name}.gz") if p.exists()), None)

    def bytes(self, name):
        path = self.path(name)
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    def json(self, name):
        return json.loads(self.bytes(name))

    def lines(self, name):
        return [json.loads(line) for line in self.bytes(name).split(b"\n") if line]


@pytest.fixture(scope="session")
def reference():
    root = Path(os.environ.get("T3_REFERENCE", DEFAULT))
    if not root.is_dir():
        pytest.skip("T3's reference outputs are absent; set T3_REFERENCE to their folder")
    return Reference(root)


@pytest.fixture
def classic_zlib():
    if "ng" in zlib.ZLIB_RUNTIME_VERSION:
        pytest.skip("zlib-ng compresses to other sizes than the zlib that T3's captures used")
