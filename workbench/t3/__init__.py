"""Everything that knows T3 Code. `__init__.pyi` lists what it plugs into the general layers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
