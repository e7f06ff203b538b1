"""Handmade traces. Times are in milliseconds."""

import itertools
import json
import random

from workbench import diagnose

EPOCH_NS = 1_800_000_000 * 10**9
DELTA, SUMMARY = "orchestration.command.delta", "refreshSummary"
RESCAN = "SELECT payload FROM activities WHERE thread_id = ?"
APPEND = "INSERT INTO events (payload) VALUES (?)"
CHORES = ("pollPorts", "readSettings", "publishStatus", "listSessions")


class Script:
    def __init__(self, seed=0, noise=0.15):
        self.records, self.now = [], 0.0
        self.random, self.noise, self._ids = random.Random(seed), noise, itertools.count(1)

    def span(self, name, start, end, parent=None, **attributes):
        record = {"type": "effect-span", "name": name, "traceId": "t"}
        record |= {"spanId": f"{next(self._ids):016x}", "attributes": attributes}
        record |= {"parentSpanId": parent["spanId"]} if parent else {}
        record |= {"startTimeUnixNano": _stamp(start), "endTimeUnixNano": _stamp(end)}
        self.records.append(record | {"exit": {"_tag": "Success"}})
        return self.records[-1]

    def call(self, name, own_ms, *children, parent=None, **attributes):
        """Each child is the arguments of another call. A name with a space is a statement."""
        if " " in name:
            name, attributes = "sql.execute", {"db.query.text": name}
        record = self.span(name, self.now, self.now, parent, **attributes)
        for child in children:
            self.call(*child, parent=record)
        self.now += own_ms * self.random.lognormvariate(0, self.noise)
        record["endTimeUnixNano"] = _stamp(self.now)
        return record

    def delta(self, rescan_ms=1, *, rescans=1, decode_ms=0.5, load=1, thread="thread-a"):
        """A streamed token, and then some unrelated work."""
        summary = (SUMMARY, decode_ms * load, *[(RESCAN, rescan_ms * load)] * rescans)
        transaction = ("sql.transaction", 0.3 * load, (APPEND, 0.4 * load), summary)
        record = self.call(DELTA, load, transaction, **{"orchestration.aggregate_id": thread})
        for name in CHORES:
            self.now += 5
            self.call(name, 0.5 * load)
        self.now += 5
        return record

    def restart(self):
        self.now += 200_000
        self.call("server.startup", 100)

    def lines(self):
        """As T3 writes them: each when it ends."""
        children_first = self.records[::-1]
        ordered = sorted(children_first, key=lambda each: int(each["endTimeUnixNano"]))
        return [json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in ordered]

    def write(self, folder):
        path = folder / "server.trace.ndjson"
        path.write_bytes(b"".join(self.lines()))
        return path

    def examine(self, folder, *, anonymous=False):
        return diagnose(self.write(folder), anonymous=anonymous)


def streaming(rescan_ms, calls=120, **options):
    """`rescan_ms` is a function of how far the run has come, from 0 to 1."""
    script = Script(**options)
    for number in range(calls):
        script.delta(rescan_ms(number / calls))
    return script


def rows(diagnosis, table):
    return {next(iter(row.values())): row for row in diagnosis.tables[table].rows}


def _stamp(ms):
    return str(EPOCH_NS + round(ms * 10**6))
