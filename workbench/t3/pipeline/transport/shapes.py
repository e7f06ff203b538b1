"""Decode JSON against a `TypedDict`, the way T3's schemas do.

Decoding checks types, trims names, fills defaults and puts keys in their declared order, which is
their order on the wire. Unlike T3 it keeps unknown keys: real logs come from newer versions.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from workbench.t3.pipeline.transport.javascript import MAX_SAFE_INTEGER, WHITESPACE, Json, trim

Decoder = Callable[[Any], Any]

Trimmed = Annotated[str, trim]


@dataclass(frozen=True, eq=False)
class Default:
    """Annotates a field with the value that it takes when absent."""

    value: object


class ShapeError(ValueError):
    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"{path or 'the value'} {problem}")
        self.problem, self.path = problem, path

    def under(self, key: str) -> "ShapeError":
        return ShapeError(self.problem, f"{key}.{self.path}" if self.path else key)


@cache
def decoder(shape: Any) -> Decoder:
    origin, arguments = get_origin(shape), get_args(shape)
    if shape is Any:
        return lambda value: value
    if is_typeddict(shape):
        return record_decoder(fields(shape))
    if origin is NotRequired:
        return decoder(arguments[0])
    if origin in (Union, UnionType):
        present = decoder(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is Annotated:
        inner = decoder(arguments[0])
        refine = next((mark for mark in arguments[1:] if callable(mark)), None)
        return inner if refine is None else lambda value: refine(inner(value))
    if origin is list:
        is_list, item = _instance(list), decoder(arguments[0])
        return lambda value: [item(element) for element in is_list(value)]
    return _integer if shape is int else _instance(origin or shape)


@cache
def fields(shape: Any) -> dict[str, Any]:
    return get_type_hints(shape, include_extras=True)


def record_in(hint: Any) -> Any:
    """The `TypedDict` inside a hint such as `NotRequired[list[X] | None]`, if there is one."""
    if is_typeddict(hint):
        return hint
    return record_in(get_args(hint)[0]) if get_args(hint) else None


def unknown_fields(shape: Any, value: Json) -> Iterator[str]:
    """Paths of the keys that `shape` does not declare. Free-form values are not entered."""
    declared, records = fields(shape), _records_in(shape)
    for key in records if value.keys() <= declared.keys() else value:
        if key not in declared:
            yield key
        elif key in records and isinstance(child := value.get(key), dict | list):
            for item in child if isinstance(child, list) else [child]:
                for path in unknown_fields(records[key], item):
                    yield f"{key}.{path}"


@cache
def _records_in(shape: Any) -> dict[str, Any]:
    return {key: inner for key, hint in fields(shape).items() if (inner := record_in(hint))}


_REQUIRED, _OPTIONAL = object(), object()
_NOUNS = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}


def _when_absent(hint: Any) -> object:
    if get_origin(hint) is NotRequired:
        return _OPTIONAL
    for argument in get_args(hint):
        if isinstance(argument, Default):
            return argument.value
    return None if hint is Any or NoneType in get_args(hint) else _REQUIRED


def _edges(hint: Any) -> str | None:
    """The characters that decoding strips from a string. None if it does anything else."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (NotRequired, Union, UnionType):
        return _edges(arguments[0])
    return "" if hint is str else WHITESPACE if hint == Trimmed else None


def record_decoder(hints: Mapping[str, Any]) -> Decoder:
    is_object = _instance(dict)
    plan = [(key, decoder(hint), _when_absent(hint), _edges(hint)) for key, hint in hints.items()]

    def decode(value: Any) -> Json:
        is_object(value)
        decoded: Json = {}
        for key, decode_field, absent, edges in plan:
            if key in value:
                # Most fields are strings, and this spares each of them up to four calls.
                if type(field := value[key]) is str and edges is not None:
                    decoded[key] = field.strip(edges) if edges else field
                    continue
                try:
                    decoded[key] = decode_field(field)
                except ShapeError as error:
                    raise error.under(key) from None
            elif absent is _REQUIRED:
                raise ShapeError("is missing", key)
            elif absent is not _OPTIONAL:
                decoded[key] = copy.copy(absent)
        if not value.keys() <= decoded.keys():
            decoded |= {key: child for key, child in value.items() if key not in decoded}
        return decoded

    return decode


def _instance(kind: type) -> Decoder:
    def check(value: Any) -> Any:
        if type(value) is not kind:
            raise ShapeError(f"must be {_NOUNS[kind]}")
        return value

    return check


def _integer(value: Any) -> int:
    if type(value) not in (int, float) or abs(value) > MAX_SAFE_INTEGER or value % 1:
        raise ShapeError("must be an integer")
    return int(value)
