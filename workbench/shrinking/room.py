"""Disk space is asked for before each large write, so that we do not fill a disk in vain."""

import shutil
from pathlib import Path

from workbench.results.metrics import show_bytes


class NoRoom(Exception):
    """The message gives the sizes."""


def require_room(folder: Path, needed_bytes: int) -> None:
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < needed_bytes:  # some network folders do not say
        needed, free = show_bytes(needed_bytes), show_bytes(usage.free)
        raise NoRoom(f"not enough room: the next copy needs up to {needed}, and {free} is free")
