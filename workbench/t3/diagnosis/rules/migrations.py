"""A list of migrations that does not match the schema, so that T3 skips or repeats one."""

from collections.abc import Iterator

from workbench.base.text import some
from workbench.diagnosis.finding import Finding
from workbench.t3.diagnosis.evidence import LogEvidence
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.files.migrations import LINES, MAIN, MIGRATIONS, Migration, is_present, line_of

_BY_NAME = {each.name: each for line in LINES for each in line}
_V2_MERGED = 53  # from here on, T3 renumbers v2's migration itself


def skipped_migrations(facts: Facts) -> Iterator[Finding]:
    recorded, columns = facts.migrations, facts.opened.reader.columns
    last, line = max(recorded, default=0), line_of(recorded)
    lacking = {
        each.id: added
        for each in line or MAIN
        if each.id <= last and not (each.id >= _V2_MERGED and recorded.get(each.id) != each.name)
        if (added := [one for one in each.adds if is_present(one, columns) is False])
    }
    if not lacking:
        return
    first = (line or MAIN)[min(lacking) - 1]
    names = [added.split()[0] for each in lacking.values() for added in each]
    # Another build's own file looks the same, unless its list contradicts itself or the schema.
    is_certain = line is not None or any(
        any(is_present(added, columns) is False for added in _BY_NAME[name].adds)
        or (id > first.id and _BY_NAME[name] in MAIN[id - 1 : id])
        for id, name in recorded.items()
        if name in _BY_NAME
    )
    how = "is recorded as run"
    if first.id not in recorded:
        how = "is not recorded, though a later one is"
    elif recorded[first.id] != first.name:
        how = "never ran: another build recorded one of its own under that number"
    result = "T3 skips it, and then fails" if is_certain else "T3's main line skips it, and fails"
    doubt = (
        ""
        if is_certain
        else "If the build that wrote the file starts, and you keep it, all is well. "
    )
    statements = [
        "ALTER TABLE {} ADD COLUMN {}".format(*added.split(".", 1))
        for each in lacking.values()
        for added in each
        if "." in added
    ]
    advice = "Add the columns. Rows that a skipped migration would have corrected stay as they are."
    if tables := [name for name in names if "." not in name]:
        advice += f" Restore {some(tables, 3)} from a backup, or from a file that T3 has just made."
    yield Finding(
        "migration-mismatch",
        f"Migration {first.id}, {first.name}, {how} in {MIGRATIONS}. {result} on what the "
        f"schema lacks: {some(names, 4)}.",
        LogEvidence(table=MIGRATIONS, migrations=[*lacking], columns=names, fix_sql=statements),
        doubt + advice,
        weight=3.5 if is_certain else 0.4,
    )


def repeated_migrations(facts: Facts) -> Iterator[Finding]:
    recorded, columns = facts.migrations, facts.opened.reader.columns
    if MIGRATIONS not in columns:
        return

    def has_run(migration: Migration) -> bool:
        return any(is_present(added, columns) for added in migration.adds)

    last = max(recorded, default=0)
    lines = (line for line in LINES if {(e.id, e.name) for e in line} >= recorded.items())
    pending = max((line[last:] for line in lines), key=lambda e: sum(map(has_run, e)), default=[])
    if failing := next((each for each in pending if each.runs_once and has_run(each)), None):
        done = pending[: max(each.id for each in pending if has_run(each)) - last]
        rows = ", ".join(f"({each.id}, '{each.name}')" for each in done)
        yield Finding(
            "migration-mismatch",
            f"{MIGRATIONS} ends at number {last}, but the schema has what migrations up to "
            f"{done[-1].id} add. T3 runs them again, and fails on {failing.id}, {failing.name}.",
            LogEvidence(
                table=MIGRATIONS,
                migrations=[each.id for each in done],
                fix_sql=[f"INSERT INTO {MIGRATIONS} (migration_id, name) VALUES {rows}"],
            ),
            "Record those that have run.",
            weight=3.5,
        )


RULES = (skipped_migrations, repeated_migrations)
