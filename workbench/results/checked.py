"""Reading a results or budgets file, where every complaint names its key."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from workbench.errors import InputError
from workbench.files import read_text
from workbench.results.row import Setting

T = TypeVar("T")

_NOUNS = {str: "a string", list: "a list", dict: "an object", int: "a whole number"}
_REQUIRED: Any = object()


class Node:
    """A value in a file, and the way to it."""

    def __init__(self, value: Any, file: Path, path: str = "") -> None:
        self.value, self.file, self._path = value, file, path

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}: {self._path or 'the top level'} {problem}")

    def __contains__(self, key: str) -> bool:
        return key in self.of(dict)

    def get(self, key: str, default: Any = _REQUIRED) -> "Node":
        path = f"{self._path}.{key}" if self._path else key
        child = Node(self.of(dict).get(key, default), self.file, path)
        if child.value is _REQUIRED:
            raise child.error("is missing")
        return child

    def of(self, kind: type[T]) -> T:
        if type(self.value) is not kind:
            raise self.error(f"must be {_NOUNS[kind]}")
        return self.value

    def text(self) -> str:
        return self.of(str).encode("utf-8", "replace").decode()

    def number(self) -> float:
        if type(self.value) not in (int, float) or not abs(self.value) < 1e30:
            raise self.error("must be a finite number")
        number: float = self.value
        return number

    def setting(self) -> Setting:
        if isinstance(self.value, bool):
            return self.value
        if isinstance(self.value, str):
            return self.text()
        if isinstance(self.value, int | float):
            return self.number()
        raise self.error("must be a string, a number, true or false")

    def items(self) -> Iterator[tuple[str, "Node"]]:
        return ((key.encode("utf-8", "replace").decode(), self.get(key)) for key in self.of(dict))

    def __iter__(self) -> Iterator["Node"]:
        for index, item in enumerate(self.of(list)):
            yield Node(item, self.file, f"{self._path}[{index}]")

    def only(self, *keys: str) -> "Node":
        for key in self.of(dict):
            if key not in keys:
                raise self.get(key).error(f"is not a known key; expected {', '.join(keys)}")
        return self

    def format(self, key: str, known: int) -> None:
        found = self.get(key)
        if found.of(int) != known:
            hint = "; upgrade the workbench" if found.value > known else ""
            raise found.error(f"is {found.value}, and this release reads {known}{hint}")


def read_json(path: Path) -> Node:
    try:
        return Node(json.loads(read_text(path)), path)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}: {where}: invalid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: invalid JSON: too deep, or a number too long") from None
