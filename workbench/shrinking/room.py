"""Disk space is asked for before each large write, so that we do not fill a disk in vain."""

from pathlib import Path

from workbench.results.metrics import show_bytes
from workbench.space import free_bytes


class NoRoom(Exception):
    """The message gives the sizes."""


def require_room(folder: Path, needed_bytes: int) -> None:
    if (available := free_bytes(folder)) < needed_bytes:
        needed, free = show_bytes(needed_bytes), show_bytes(available)
        raise NoRoom(f"not enough room: the next copy needs up to {needed}, and {free} is free")
