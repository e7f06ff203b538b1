"""What the package imports is declared, at versions with which it works."""

import ast
import os
import sys
import tomllib
from importlib.metadata import packages_distributions, version

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = list(map(Requirement, PROJECT["dependencies"]))
DECLARED = [*REQUIRED, *map(Requirement, PROJECT["optional-dependencies"]["dask"])]
CONDA_NAMES = {"brotli-python": "brotli", "matplotlib-base": "matplotlib"}


def imported_packages():
    for path in (ROOT / "workbench").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


def test_every_import_is_declared():
    # Only pytest loads the plugin that imports it.
    modules = set(imported_packages()) - sys.stdlib_module_names - {"workbench", "pytest"}
    providers = packages_distributions()
    needed = {canonicalize_name(providers.get(module, [module])[0]) for module in modules}
    assert needed == {each.name for each in DECLARED}


def test_the_slim_distribution_asks_for_some_of_the_same_versions():
    slim = tomllib.loads((ROOT / "packaging/slim/pyproject.toml").read_text(encoding="utf-8"))
    needed = {(r.name, r.specifier) for r in map(Requirement, slim["project"]["dependencies"])}
    assert needed < {(each.name, each.specifier) for each in REQUIRED}


def test_the_conda_environment_has_the_same_versions():
    listed = yaml.safe_load((ROOT / "environment.yml").read_bytes())["dependencies"]
    bounded = [Requirement(each) for each in listed if ">=" in each]
    conda = {canonicalize_name(CONDA_NAMES.get(r.name, r.name)): r.specifier for r in bounded}
    assert conda == {each.name: each.specifier for each in REQUIRED}


@pytest.mark.skipif("LOWEST" not in os.environ, reason="`make test-lowest` installs those versions")
def test_the_versions_under_test_are_the_lowest_declared():
    """A bound that another package overrules would never be tried."""
    bounds = {
        each.name: Version(bound.version)
        for each in DECLARED
        for bound in each.specifier
        if bound.operator == ">="
    }
    assert {each.name: Version(version(each.name)) for each in DECLARED} == bounds
