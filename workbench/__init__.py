"""Measure what a program on SQLite costs, how that cost grows, and what causes it.

`__init__.pyi` lists the public API. Each name is imported on first use, so importing is quick.
"""

import lazy_loader

from workbench.base.errors import needs_the_full_package

__version__ = "0.2.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with needs_the_full_package(f"workbench.{name}"):
        return _load(name)
