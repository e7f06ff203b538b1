"""What grew since an earlier diagnosis, and how fast."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from workbench.base.errors import InputError, option
from workbench.base.files import read_json
from workbench.base.text import show, show_bytes
from workbench.base.validation import Number, Text, complaint, format_version, validated
from workbench.diagnosis.finding import ComparedTable, Record, Table
from workbench.diagnosis.names import ANY_KEY, MARKED_ID, is_numbered
from workbench.diagnosis.result import FORMAT, Diagnosis
from workbench.diagnosis.tables import MOST_ROWS

_DAY_SECONDS = 86_400
_SPANS = ((_DAY_SECONDS, "days"), (3600, "hours"), (60, "minutes"), (0, "seconds"))
_COMPARED = (
    ComparedTable("storage", "table", ["name"], lists_all=True),
    ComparedTable("fields", "field", ["field"], lists_all=False),
    ComparedTable("groups", "group", ["group"], lists_all=False),
)


class _Table(TypedDict):
    rows: list[dict[str, Any]]


class _Totals(TypedDict):
    file_bytes: NotRequired[Number]
    wal_bytes: NotRequired[Number]
    payload_bytes: NotRequired[Number]


class Earlier(TypedDict):
    format: Annotated[int, format_version(FORMAT)]
    totals: _Totals
    tables: dict[str, _Table]
    written_at: NotRequired[Text | None]


def read_earlier(path: Path) -> Earlier:
    """One that does not say when its source was written is dated by its own file."""
    document = read_json(path)
    if not isinstance(document, dict) or "findings" not in document:
        how = option("`workbench diagnose --json`", "diagnose(...).to_json()")
        raise InputError(f"{path}: not a diagnosis; save one with {how}")
    earlier = validated(Earlier, document, path)
    saved_at = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()
    try:
        when = datetime.fromisoformat(earlier.get("written_at") or saved_at)
    except ValueError:
        raise complaint(path, ["written_at"], "must be a time in ISO 8601") from None
    earlier["written_at"] = when.astimezone(UTC).isoformat()
    return earlier


def with_growth(now: Diagnosis, earlier: Earlier, path: Path, written_at: datetime) -> Diagnosis:
    before, after = _whole(earlier["totals"]), _whole(now.totals)
    if before is None or after is None:
        since = option("--since", "since=")
        raise InputError(f"{path}: {since} compares databases and event logs, not traces")
    if before[0] != after[0]:
        raise InputError(f"{path}: a diagnosis of another kind of file than this one")
    if _are_strangers(earlier, now):
        raise InputError(f"{path}: a diagnosis of another database; they have no table in common")
    seconds = (written_at - datetime.fromisoformat(str(earlier["written_at"]))).total_seconds()
    rows = sorted(_changes(earlier, now, seconds), key=lambda row: -row["change_bytes"])
    growth: Record = {"seconds": seconds if seconds > 0 else None} | _change(
        before[1], after[1], seconds
    )
    growth["rows_written"] = _ids_issued(earlier, now)
    note = "Names that are numbered, and rows that either diagnosis leaves out, are not compared."
    tables = {"growth": Table("What changed", rows[: 2 * MOST_ROWS], note)} | now.tables
    nouns = [each.noun for each in (*_COMPARED, *now.layout.compared)]
    layout = replace(
        now.layout,
        overview=f"{now.layout.overview} {_in_words(after[0], growth, rows, nouns)}",
        headline_tables=("growth", *now.layout.headline_tables),
    )
    return replace(now, tables=tables, layout=layout, growth=growth)


def _whole(totals: Mapping[str, Any]) -> tuple[str, float] | None:
    if "file_bytes" in totals:
        return "file with its WAL", totals["file_bytes"] + totals.get("wal_bytes", 0)
    return ("log", totals["payload_bytes"]) if "payload_bytes" in totals else None


def _are_strangers(earlier: Earlier, now: Diagnosis) -> bool:
    old, new = (
        {name for name in _sizes(rows, ["name"], "rows") if not name.startswith("sqlite_")}
        for rows in (_rows(earlier, "storage"), now.tables["storage"].rows)
    )
    return bool(old and new and not old & new)


def _changes(earlier: Earlier, now: Diagnosis, seconds: float) -> Iterator[Record]:
    nouns = now.layout.numbered_nouns
    for name, what, labels, lists_all in (*_COMPARED, *now.layout.compared):
        if name not in now.tables or name not in earlier["tables"]:
            continue
        old_rows, new_rows = _rows(earlier, name), now.tables[name].rows
        is_on_disk = all(row.get("disk_bytes") is not None for row in (*old_rows, *new_rows))
        size = "bytes" if name != "storage" else "disk_bytes" if is_on_disk else "content_bytes"
        old, new = (_sizes(rows, labels, size, nouns) for rows in (old_rows, new_rows))
        is_whole = lists_all and len(old) == len(old_rows)
        is_whole &= name == "storage" or len(old_rows) < MOST_ROWS
        # What one diagnosis masks, the other may have under its real name.
        is_whole &= not any(ANY_KEY in e or MARKED_ID.search(e) for e in old.keys() ^ new.keys())
        for label, after in new.items():
            before = old.get(label, 0 if is_whole else None)
            if before is not None and before != after:
                yield {"what": what, "name": label} | _change(before, after, seconds)


def _ids_issued(earlier: Earlier, now: Diagnosis) -> dict[str, float]:
    """By table, most first. One that is pruned as it is written does not grow at all."""
    old, new = (
        _sizes(rows, ["name"], "ids_issued")
        for rows in (_rows(earlier, "storage"), now.tables["storage"].rows)
    )
    issued = ((name, new[name] - old[name]) for name in new if new[name] > old.get(name, new[name]))
    return dict(sorted(issued, key=lambda each: -each[1]))


def _rows(earlier: Earlier, name: str) -> list[Record]:
    return earlier["tables"].get(name, {"rows": []})["rows"]


def _sizes(
    rows: Sequence[Record], labels: Sequence[str], size: str, nouns: Sequence[str] = ()
) -> dict[str, float]:
    """A number that stands for a name in one diagnosis may stand for another in the next."""
    named = (
        (" ".join(str(row.get(each) or "") for each in labels).strip(), row.get(size))
        for row in rows
    )
    return {
        name: value
        for name, value in named
        if isinstance(value, int | float) and not is_numbered(name, nouns)
    }


def _change(before: float, after: float, seconds: float) -> Record:
    daily = round((after - before) * _DAY_SECONDS / seconds) if seconds > 0 else None
    sizes = {"before_bytes": before, "after_bytes": after, "change_bytes": after - before}
    return sizes | {"daily_bytes": daily}


def _in_words(whole: str, growth: Record, rows: list[Record], nouns: list[str]) -> str:
    before, after = show_bytes(growth["before_bytes"]), show_bytes(growth["after_bytes"])
    change = growth["change_bytes"]
    text = f"Since the earlier diagnosis, the {whole} "
    if not change:
        text += "has kept its size"
    else:
        verb = "grew" if change > 0 else "shrank"
        text += f"{verb} by {show_bytes(abs(change))}, from {before} to {after}"
    if seconds := growth["seconds"]:
        unit, name = next(each for each in _SPANS if seconds >= 2 * each[0])
        text += f", in {show(seconds / (unit or 1))} {name}"
        text += f": {show_bytes(abs(growth['daily_bytes']))} a day." if change else "."
    else:
        text += ". The source is not the newer of the two, so there is no rate." if change else "."
    firsts = {row["what"]: row for row in reversed(rows) if row["change_bytes"] > 0}
    most = "; ".join(
        f"{what} {firsts[what]['name']}, by {show_bytes(firsts[what]['change_bytes'])}"
        for what in nouns
        if what in firsts
    )
    text += f" What grew most: {most}." if most else ""
    for table, written in list(growth["rows_written"].items())[:1]:
        text += f" The most rows were written to {table}: {written:,}."
    return text
