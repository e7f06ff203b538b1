"""Where in a large file a reader is, so that any failure can name it."""

import errno
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path

from workbench.errors import InputError
from workbench.space import OutOfSpace, is_out_of_space

NOT_UTF_8 = "not UTF-8 text; save the log as UTF-8"
_MISSING = os.strerror(errno.ENOENT)


class Place:
    def __init__(self, path: Path) -> None:
        self.path, self.unit, self.number = path, "", 0

    def error(self, cause: object) -> InputError:
        where = f" {self.unit} {self.number}:" if self.unit else ""
        return InputError(f"{self.path}:{where} {self._with_folder(str(cause))}")

    def _with_folder(self, cause: str) -> str:
        """A notebook's working directory is its own folder, which people do not expect."""
        if self.path.is_absolute() or not cause.startswith(_MISSING):
            return cause
        try:
            return cause.replace(_MISSING, f"{_MISSING} (looked for in {Path.cwd()})", 1)
        except OSError:  # the working directory itself is gone
            return cause

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            raise self.error("the gzip file is cut off") from None
        except (BadGzipFile, zlib.error):
            raise self.error("the gzip data is damaged") from None
        except OSError as error:
            if is_out_of_space(error):
                raise OutOfSpace from None
            raise self.error(error.strerror or error) from None
        except UnicodeDecodeError:
            raise self.error(NOT_UTF_8) from None
        except ValueError as error:
            raise self.error(error) from None
