"""Fails unless two results files, from two builds of Python and SQLite, have the same counts."""

import sys

from workbench import Results, compare

# Each version of SQLite compiles its own instructions, and each zlib compresses in its own way.
_OF_THE_BUILD = ("vm_steps", "pages_touched", "gzip_bytes", "brotli_bytes")


def disagreements(first, second):
    pairs = [
        (old, new)
        for old, new in compare(first, second).pairs
        if new.kind == "exact" and new.metric not in _OF_THE_BUILD
    ]
    if not any(new.metric == "wal_bytes" and new.value for _, new in pairs):
        return ["No WAL bytes were measured."]
    return [
        f"{new.study} {new.variant} {new.params} {new.metric}: {old and old.value}, {new.value}"
        for old, new in pairs
        if old is None or old.value != new.value
    ]


if __name__ == "__main__":
    first, second = map(Results.load, sys.argv[1:])
    if first.environment["sqlite"] == second.environment["sqlite"]:
        sys.exit("Both runs had the same SQLite.")
    sys.exit("\n".join(disagreements(first, second)) or print("Both builds agree."))
