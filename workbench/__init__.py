"""Measure what T3 Code's pipeline costs, how that cost grows, and what causes it.

`__init__.pyi` lists the public API. Each name is imported on first use, so importing is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
