"""The stored values that T3 decodes strictly, and what can stand in for one that it refuses.

The lists of words hold those of later builds and forks too, so none of these is called wrong.
"""

from typing import Any, NamedTuple

from workbench.diagnosis.reader import Reader
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    EVENTS,
    PROJECTS,
    V1_MESSAGES,
    V1_PLANS,
    V1_SESSIONS,
    V1_THREADS,
)

TEXT, NUMBER, NULL, ABSENT = ("text",), ("integer", "real"), ("null",), ("absent",)
KINDS = {
    str: TEXT,
    int: NUMBER,
    float: NUMBER,
    bool: ("true", "false"),
    list: ("array",),
    dict: ("object",),
    type(None): NULL,
}
ANY_MODEL = "json_object('instanceId', 'codex', 'model', 'unknown')"


class Check(NamedTuple):
    kinds: tuple[str, ...]  # that are accepted, as SQLite's json_type and typeof name them
    stand_in: str | None  # as SQL. Empty to remove the key, and None if nothing is safe
    words: tuple[str, ...] = ()  # if only these texts are accepted
    may_be_blank: bool = False

    def refuses(self, value: Any) -> bool:
        if KINDS[type(value)][0] not in self.kinds:
            return True
        if type(value) is not str:
            return False
        return value not in self.words if self.words else not (self.may_be_blank or value.strip())

    def refusal(self, kind: str, value: str) -> str:
        """The same, as a condition."""
        condition = f"{kind} NOT IN {_listed(self.kinds)}"
        if self.words:
            return f"{condition} OR {kind} = 'text' AND {value} NOT IN {_listed(self.words)}"
        is_blank = f" OR trim({value}, char(9, 10, 13, 32)) = ''"
        return condition + (is_blank if "text" in self.kinds and not self.may_be_blank else "")

    @property
    def wanted(self) -> str:
        if self.words:
            return f"one of {', '.join(self.words)}"
        is_filled = self.kinds[0] == "text" and not self.may_be_blank
        return "text that is not blank" if is_filled else f"of the type {self.kinds[0]}"


def _listed(words: tuple[str, ...]) -> str:
    return f"({', '.join(map(repr, words))})"


def _one_of(words: str) -> Check:
    """The first stands in, so it is the one that permits and claims the least."""
    return Check(TEXT, repr(words.split()[0]), (*words.split(),))


_RUNTIME_MODE = _one_of(
    "approval-required auto-accept-edits auto full-access read-only workspace-write"
)
_INTERACTION_MODE = _one_of("default plan debug")
_SESSION_STATUS = _one_of("stopped idle starting running ready interrupted error")
_ROLE = _one_of("system user assistant reasoning thread")
_TONE = _one_of("info tool approval error")
# By a key, or by the name of a shape and its key.
WORDS_IN_PAYLOADS = {
    "runtimeMode": _RUNTIME_MODE,
    "interactionMode": _INTERACTION_MODE,
    "Session.status": _SESSION_STATUS,
    "MessageSent.role": _ROLE,
    "Activity.tone": _TONE,
    "TurnDiffCompleted.status": _one_of("missing ready error"),
    "ApprovalResponseRequested.decision": _one_of(
        "cancel accept acceptForSession acceptAlways decline"
    ),
}


class Stored(NamedTuple):
    """A column, or a path in its JSON."""

    table: str
    column: str
    path: str | None  # None if the column is not JSON
    check: Check
    whole: str = ""  # as SQL, if the whole column is replaced and not only the path

    @property
    def refusal(self) -> str:
        if self.path is None:
            return f"({self.check.refusal(f'typeof({self.column})', self.column)})"
        at = f"({self.column}, '{'.'.join(filter(None, ['$', self.path]))}')"
        condition = self.check.refusal(f"coalesce(json_type{at}, 'absent')", f"json_extract{at}")
        if "absent" not in self.check.kinds and self.path:
            parent = ".".join(["$", *self.path.split(".")[:-1]])
            condition = f"json_type({self.column}, '{parent}') = 'object' AND ({condition})"
        return f"iif(json_valid({self.column}), {condition}, 0)"

    def mending(self, rows: str) -> list[str]:
        value = self.whole or self.check.stand_in
        if value is None or "[]" in (self.path or ""):
            return []
        if self.path and not self.whole:
            at = f"{self.column}, '$.{self.path}'"
            value = f"json_set({at}, {value})" if value else f"json_remove({at})"
        return [f"UPDATE {self.table} SET {self.column} = {value} WHERE {rows}"]


_OBJECT, _OPTIONAL_TEXT = KINDS[dict], Check(TEXT + ABSENT, "")
_METADATA = {
    "": Check(_OBJECT, "'{}'"),
    "origin": Check(_OBJECT + ABSENT, ""),
    "origin.surface": Check(TEXT + ABSENT, "", ("web", "desktop", "mobile", "cli")),
    "origin.appVersion": _OPTIONAL_TEXT,
    **dict.fromkeys(("providerTurnId", "providerItemId", "adapterKey"), _OPTIONAL_TEXT),
    "requestId": _OPTIONAL_TEXT,
}
_MODEL, _DEFAULT_MODEL = "model_selection_json", "default_model_selection_json"
STORED = (
    *(Stored(EVENTS, "metadata_json", path, check) for path, check in _METADATA.items()),
    Stored(V1_THREADS, "runtime_mode", None, _RUNTIME_MODE),
    Stored(V1_THREADS, "interaction_mode", None, _INTERACTION_MODE),
    Stored(V1_THREADS, "settled_override", None, Check(TEXT + NULL, "NULL", ("settled", "active"))),
    Stored(V1_THREADS, _MODEL, None, Check(TEXT, ANY_MODEL)),
    Stored(V1_THREADS, _MODEL, "", Check(_OBJECT, ANY_MODEL)),
    Stored(V1_THREADS, _MODEL, "model", Check(TEXT, "'unknown'")),
    Stored(PROJECTS, "scripts_json", "", Check(KINDS[list], "'[]'")),
    Stored(PROJECTS, _DEFAULT_MODEL, "model", Check(TEXT, None), whole="NULL"),
    Stored(V1_SESSIONS, "status", None, _SESSION_STATUS),
    Stored(V1_SESSIONS, "runtime_mode", None, _RUNTIME_MODE),
    Stored(V1_PLANS, "plan_markdown", None, Check(TEXT, "'(empty)'")),
    Stored(V1_MESSAGES, "role", None, _ROLE),
    Stored(ACTIVITIES, "tone", None, _TONE),
)


def stored_in(reader: Reader) -> list[Stored]:
    return [each for each in STORED if each.column in reader.columns.get(each.table, ())]


def faults(reader: Reader) -> dict[str, str]:
    """By table, the condition of a row that T3 refuses."""
    stored = stored_in(reader)
    found = {
        table: " OR ".join(each.refusal for each in stored if each.table == table)
        for table in {each.table for each in stored}
    }
    if EVENTS in found:  # most events have no metadata
        found[EVENTS] = f"metadata_json != '{{}}' AND ({found[EVENTS]})"
    return found
