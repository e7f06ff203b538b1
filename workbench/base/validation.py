"""Holds a parsed file to a `TypedDict`. A complaint names the file, the key and the fault."""

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, ConfigDict, PlainValidator, TypeAdapter, ValidationError
from typing_extensions import TypeForm

from workbench.base.errors import InputError

T = TypeVar("T")

CLOSED = ConfigDict(extra="forbid")
_FAULTS = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "int_type": "must be a whole number",
    "string_type": "must be a string",
    "too_short": "is empty",
    "literal_error": "must be one of {expected}",
    "value_error": "{error}",
}


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e30:
        raise ValueError("must be a finite number")
    return value


def _printable_text(text: str) -> str:
    return text.encode("utf-8", "replace").decode()  # JSON can hold half a surrogate pair


def _setting(value: object) -> str | float:
    if not isinstance(value, str | int | float):
        raise ValueError("must be a string, a number, true or false")
    if isinstance(value, str):
        return _printable_text(value)
    return value if isinstance(value, bool) else _number(value)


Text = Annotated[str, AfterValidator(_printable_text)]
Number = Annotated[float, PlainValidator(_number)]  # a whole one stays whole
Scalar = Annotated[str | float, PlainValidator(_setting)]


def such_that(is_valid: Callable[[Any], bool], fault: str) -> AfterValidator:
    def check(value: T) -> T:
        if not is_valid(value):
            raise ValueError(fault)
        return value

    return AfterValidator(check)


def format_version(known: int) -> AfterValidator:
    def check(found: int) -> int:
        if found != known:
            hint = "; upgrade the workbench" if found > known else ""
            raise ValueError(f"is {found}, and this release reads {known}{hint}")
        return found

    return AfterValidator(check)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def validated(
    shape: TypeForm[T], value: object, file: Path | str, at: Sequence[str | int] = ()
) -> T:
    with _complaining(file, at):
        checked: T = _adapter(cast(Hashable, shape)).validate_python(value, strict=True)
    return checked


def rebuilt(kind: TypeForm[T], value: object, file: Path) -> T:
    """A dataclass, from the JSON that `dataclasses.asdict` gave."""
    with _complaining(file, ()):
        checked: T = _adapter(cast(Hashable, kind)).validate_json(json.dumps(value), strict=True)
    return checked


@contextmanager
def _complaining(file: Path | str, at: Sequence[str | int]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first, *others = error.errors()
        # A misspelt key is also a missing one, and the misspelling says more.
        if first["type"] == "missing":
            first = next((each for each in others if each["type"] == "extra_forbidden"), first)
        fault = _FAULTS.get(first["type"], "").format_map(first.get("ctx", {}))
        fault = fault or first["msg"].replace("Input should", "must")
        raise complaint(file, [*at, *first["loc"]], fault) from None


def complaint(file: Path | str, at: Sequence[str | int], fault: str) -> InputError:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at)
    return InputError(f"{file}: {path.removeprefix('.') or 'the top level'} {fault}")
