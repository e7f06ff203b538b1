"""Causes in T3's tables rather than in its events: indexes, bulk and stopped sessions."""

from collections.abc import Iterator

from workbench.base.text import show_bytes
from workbench.diagnosis.finding import Finding, grade, sizeable
from workbench.t3.diagnosis.evidence import LogEvidence, reaches
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.files.known_schema import EVENTS

_MOST_ENVELOPE_BYTES = 1000  # an event's ids, type, time and metadata are usually under half that
_ROWS = {"scan": 200, "sort": 2000}
_RUNTIME = "provider_session_runtime"


def missing_indexes(facts: Facts) -> Iterator[Finding]:
    for tree in facts.storage.trees:
        missing = [e for e in facts.missing_indexes if e.table == tree.name and e.effect in _ROWS]
        if missing:
            worst = max(missing, key=lambda each: (each.effect == "scan", len(each.columns)))
            scans, rows = worst.effect == "scan", tree.rows or 0
            effect = "reads the whole table" if scans else "sorts all that match"
            yield Finding(
                "missing-index",
                f"{tree.name} has {rows:,} rows and no index on ({', '.join(worst.columns)}). "
                f"A lookup by {worst.columns[0]} {effect}.",
                LogEvidence(table=tree.name, rows=rows, indexes=[e.statement for e in missing]),
                f"Update T3, or test this with `workbench try-fix`: {worst.statement}",
                (0.6 if scans else 0.2) * grade(rows, _ROWS[worst.effect] / 2, _ROWS[worst.effect]),
            )


def stopped_sessions(facts: Facts) -> Iterator[Finding]:
    counting = f"SELECT count(*), total(status = 'stopped') FROM {_RUNTIME}"
    for rows, stopped in facts.opened.reader.ask(counting) or ():
        if stopped := int(stopped):
            yield Finding(
                "dead-rows",
                f"In {_RUNTIME}, {stopped:,} of {rows:,} rows ({stopped / rows:.1%}) have status "
                f"stopped. Listing the sessions reads every one of them to use {rows - stopped:,}, "
                "and each turn lists them.",
                LogEvidence(
                    table=_RUNTIME, column="status", value="stopped", rows=stopped, table_rows=rows
                ),
                "Update T3, or have it look up live sessions only. Do not delete the rows: they "
                "hold the cursors that threads resume from.",
                0.5 * grade(stopped, 100, 1000) * grade(stopped / rows, 0.5, 0.9),
            )


def bulky_envelopes(facts: Facts) -> Iterator[Finding]:
    """The log should be mostly payloads."""
    if not facts.total.events:
        return
    sizes, columns = facts.storage.content_bytes, facts.storage.by_name[EVENTS].column_bytes
    beside = sizes[EVENTS] - columns.get("payload_json", 0)
    excess = beside - _MOST_ENVELOPE_BYTES * facts.total.events
    if excess > 0:
        column = facts.file.column(max(columns.keys() - {"payload_json"}, key=columns.__getitem__))
        yield Finding(
            "bulky-table",
            f"Table {EVENTS} holds {show_bytes(beside)} outside its payloads, "
            f"{show_bytes(beside / facts.total.events)} to an event, mostly in {column}.",
            LogEvidence(
                table=EVENTS,
                column=column,
                content_bytes=sizes[EVENTS],
                beside_payloads_bytes=beside,
            ),
            f"Find what fills {column}. Every replay reads it.",
            beside / sum(sizes.values()) * sizeable(excess) * reaches(excess, sizes[EVENTS] / 4),
        )


def bulky_tables(facts: Facts) -> Iterator[Finding]:
    """Projections copy the log, so none should outweigh it unless the log was pruned."""
    sizes, shadows = facts.storage.content_bytes, facts.file.shadows
    for tree in facts.storage.trees:
        name, content = tree.name, tree.content_bytes
        copies_the_log = name.startswith(("projection_", "orchestration_"))
        if not content or name == EVENTS or name in shadows or (copies_the_log and facts.pruned):
            continue
        usual = 1.2 * sizes.get(EVENTS, 1) if copies_the_log else 0.3 * sum(sizes.values())
        share = content / sum(sizes.values())
        column = facts.file.column(max(tree.column_bytes, key=tree.column_bytes.__getitem__))
        yield Finding(
            "bulky-table",
            f"Table {facts.tree(name)} holds {show_bytes(content)}, {share:.0%} of all content, "
            f"mostly in {column}. The event log does not account for that.",
            {"table": facts.tree(name), "column": column, "content_bytes": content},
            "Find what writes to it, and whether anything reads or prunes its old rows.",
            # Behind any finding that says what is wrong inside it.
            0.5 * share * sizeable(content) * grade(content / (usual or 1), 0.85, 1),
        )


RULES = (missing_indexes, stopped_sessions, bulky_envelopes, bulky_tables)
