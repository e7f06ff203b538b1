"""Methods that are replaced for a while, on any type."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import update_wrapper
from typing import Any

from workbench.probes.sqlite.cpython import set_attribute

Method = Callable[..., Any]


class Patches(ExitStack):
    """Closing it puts every original back."""

    def wrap(self, owner: type, name: str, wrapper_of: Callable[[Method], Method]) -> None:
        original = vars(owner)[name]
        set_attribute(owner, name, update_wrapper(wrapper_of(original), original))
        self.callback(set_attribute, owner, name, original)
