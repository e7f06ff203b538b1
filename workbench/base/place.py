"""Where in a large file a reader is, so that any failure can name it."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path

from workbench.base.disk_space import OutOfSpace, is_out_of_space
from workbench.base.errors import InputError, with_folder

NOT_UTF_8 = "not UTF-8 text; save the log as UTF-8"


class Place:
    def __init__(self, path: Path) -> None:
        self.path, self.unit, self.number = path, "", 0

    def error(self, cause: object) -> InputError:
        where = f" {self.unit} {self.number}:" if self.unit else ""
        return InputError(f"{self.path}:{where} {with_folder(self.path, cause)}")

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
