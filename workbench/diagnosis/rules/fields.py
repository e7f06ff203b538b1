"""One column or JSON subtree that is out of all proportion, or is stored again and again."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile

from workbench.base.text import counted, show_bytes, some
from workbench.diagnosis.content.column import Band, Column
from workbench.diagnosis.content.json_paths import Path, dominant, subtrees
from workbench.diagnosis.content.profile import Profile
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.names import ANY_ITEM, ANY_KEY
from workbench.diagnosis.tables import (
    THEN_SHRINK,
    condition,
    field_name,
    group_evidence,
    part,
    path_name,
    place,
)

HASH = re.compile(r"(?i)hash|digest|checksum|fingerprint|sha\d*$")
_CACHE_KEY = re.compile(r"(?i)(key|path|name|ur[il]|hash|digest)$")
_LONGEST_NUMBER, _FEW_GIANTS, _TAIL_BYTES = 24, 3, 16_000


def bulky_fields(facts: FileFacts) -> Iterator[Finding]:
    for profile, name, column in _columns(facts):
        oddness = [_oddness(band, column) for band in column.bands]
        odd: Counter[Path] = Counter()
        for band, how in zip(column.bands, oddness, strict=True):
            odd.update({path: round(how * size) for path, size in band.paths.items()})
        if not odd.total():
            continue
        path, share = narrowest(odd), facts.share(subtrees(odd)[culprit(odd)])
        size, group = subtrees(column.paths)[path], profile.groups.of_the_largest_rows(profile.rows)
        repeated = min(subtrees(column.repeated)[path], size)
        if _is_a_healthy_cache(facts, profile, column):
            continue
        large = [band for band, how in zip(column.bands, oddness, strict=True) if how]
        rows, held = (
            round(sum(b.values for b in large)),
            sum(subtrees(b.paths)[path] for b in large),
        )
        evidence = place(facts, profile, name, path)
        evidence |= Evidence(bytes=size, rows=rows, table_rows=profile.rows)
        summary = (
            f"{field_name(evidence)} holds {profile.about}{part(facts, size)}. "
            f"{held / size:.0%} of that is in {rows:,} of the table's "
            f"{counted(profile.rows, 'row')}, at {show_bytes(held / max(rows, 1))} each."
        )
        if inside := [path_name(facts, profile, name, each) for each in _main_parts(odd, path)]:
            evidence["paths"] = inside
            summary += f" Its largest parts are {' and '.join(inside)}."
        if group:
            evidence["groups"] = [group_evidence(facts, profile, group)]
            summary += f" They have {condition(evidence['groups'][0])}."
        if repeated >= size / 2:
            evidence["repeated_bytes"] = repeated
            summary += f" {repeated / size:.0%} of it repeats what was stored before."
        yield Finding(
            "bulky-field",
            summary,
            evidence,
            "Store only the part that is read, cap it, or keep it in a file and store a reference. "
            f"Trim it in the old rows too. {THEN_SHRINK}",
            share * grade(share, 0.12, 0.25) * sizeable(size),
        )


def repeated_content(facts: FileFacts) -> Iterator[Finding]:
    for profile, name, column in _columns(facts):
        if not any(column.repeated.values()) or _is_a_healthy_cache(facts, profile, column):
            continue
        path = culprit(column.repeated)
        size = subtrees(column.paths)[path]
        repeated = min(subtrees(column.repeated)[path], size)
        evidence = place(facts, profile, name, path)
        evidence |= Evidence(bytes=repeated, rows=round(column.repeating_values))
        share = facts.share(repeated)
        yield Finding(
            "repeated-content",
            f"{field_name(evidence)} holds {profile.about}{part(facts, size)}, and "
            f"{repeated / size:.0%} of that repeats what was stored before.",
            evidence,
            f"Store it once and refer to it, or store only what has changed. {THEN_SHRINK}",
            0.95
            * share
            * grade(share, 0.03, 0.06)
            * sizeable(repeated)
            * grade(repeated / size, 0.3, 0.45)
            * grade(repeated / column.repeating_values, 256, 768),
        )


def numbers_as_text(facts: FileFacts) -> Iterator[Finding]:
    for profile in facts.judged_profiles():
        by_column = {name: sum(each.spelled.values()) for name, each in profile.columns.items()}
        if not (size := sum(by_column.values())):
            continue
        name, *others = sorted(filter(by_column.get, by_column), key=lambda n: -by_column[n])
        column = profile.columns[name]
        evidence = place(facts, profile, name, culprit(column.spelled))
        evidence |= Evidence(bytes=round(size), calculated=["bytes"])
        also = f", and so do {some([*map(facts.column, others)], 3)}" if others else ""
        advice = "Declare such columns INTEGER or REAL, in a new table, and copy the rows over."
        if by_column[name] / column.values > _LONGEST_NUMBER:
            advice = (
                "Store each list as a BLOB of packed numbers. The figure is for 32-bit floats, "
                "which keep 7 digits; 64-bit ones keep all, and save less."
            )
        share = facts.share(size)
        yield Finding(
            "numbers-as-text",
            f"{field_name(evidence)} holds numbers that are written out as text{also}. In binary "
            f"they would take about {part(facts, size)} less.",
            evidence,
            f"{advice} {THEN_SHRINK}",
            min(1.3 * share, 1) * grade(share, 0.12, 0.25) * sizeable(size),
        )


def changing_keys(facts: FileFacts) -> Iterator[Finding]:
    """Small objects that differ in a timestamp are ordinary, unless meant to be shared."""
    for profile, name, column in _columns(facts):
        unshared = column.unshared
        if not unshared.rows:
            continue
        paths = [path for path, _ in unshared.keys.most_common(3)]
        evidence = place(facts, profile, name, paths[0])
        evidence |= Evidence(
            paths=[path_name(facts, profile, name, each) for each in paths],
            rows=round(unshared.rows),
            bytes=round(unshared.bytes),
        )
        share = facts.share_of_rows(profile, unshared.bytes)
        is_wasteful = _is_for_sharing(facts, profile) or grade(
            unshared.bytes / unshared.rows, 400, 1200
        )
        yield Finding(
            "keys-defeat-sharing",
            f"About {evidence['rows']:,} values of {evidence['table']}.{evidence['column']} differ "
            f"only at {', '.join(evidence['paths'])}. Without that, about {unshared.kinds:,} would "
            f"do, and {part(facts, unshared.bytes)} would not be needed.",
            evidence,
            "Leave the changing keys out, or move them to a column of their own, and store the "
            f"rest once. {THEN_SHRINK}",
            share * grade(share, 0.05, 0.15) * sizeable(unshared.bytes) * is_wasteful,
        )


def culprit(sizes: dict[Path, float] | Counter[Path]) -> Path:
    """Where four fifths of the bytes are; or, if that is all over the value, the largest part."""
    if path := dominant(sizes, 0.8):
        return path
    first = dominant(sizes, 0.4)[:1]
    return dominant({path: size for path, size in sizes.items() if path[:1] == first}, 0.8)


def narrowest(sizes: Counter[Path]) -> Path:
    """The deepest part of the `culprit` that still has most of its bytes."""
    wide = culprit(sizes)
    path = dominant({path: n for path, n in sizes.items() if path[: len(wide)] == wide}, 0.6)
    # A map that is too large as a whole is not explained by one field of its entries.
    return (*wide, *takewhile(lambda step: step != ANY_KEY, path[len(wide) :]))


def _main_parts(sizes: Counter[Path], path: Path) -> list[Path]:
    """Where the bytes under a path are split between a few fields."""
    inside = {at: size for at, size in sizes.items() if at[: len(path)] == path and at != path}
    whole = subtrees(sizes)[path]
    parts = [at for at in sorted(inside, key=lambda at: -inside[at]) if inside[at] >= whole / 4]
    return parts if len(parts) > 1 else []


def _is_a_healthy_cache(facts: FileFacts, profile: Profile, column: Column) -> bool:
    """Things that are stored under a name come in all sizes, and few of them are large.

    A fault shows as rows beyond a gap in the sizes, or as a crowd of them at one large size. A
    few giants are let pass where the other values already reach a good size.
    """
    table = facts.reader.schema.tables[profile.tree.name]
    keys = (each.keys[0].column or "" for each in table.indexes if each.is_unique)
    if "cache" not in table.name.lower() and not any(map(_CACHE_KEY.search, keys)):
        return False
    whole = sum(band.bytes for band in column.bands)
    # A tree that is written out as JSON repeats many of its small parts.
    most_repeated = 0.3 if column.paths.get((), 0) > whole / 2 else 0.65
    if sum(column.repeated.values()) > most_repeated * whole:
        return False
    upper = [band for band in column.bands if band.size >= column.usual_size]
    has_gap = any(
        (below.size < _TAIL_BYTES or giants > _FEW_GIANTS) and giants < column.values / 5
        for at, (below, above) in enumerate(pairwise(upper), start=1)
        if above.size > max(8 * below.size, 20_000)
        if (giants := sum(band.values for band in upper[at:]))
    )
    has_crowd = any(band.bytes > whole / 2 and band.values >= 10 for band in upper)
    is_uneven = upper[-1].size > 4 * column.usual_size
    return (
        is_uneven
        and whole > profile.bytes / 2
        and upper[-1].size < 8e6
        and not (has_gap or has_crowd)
    )


def _oddness(band: Band, column: Column) -> float:
    """Large values among small ones are odd. Pictures or vectors that are all large are not."""
    is_document = (
        sum(n for path, n in band.paths.items() if set(path) - {ANY_ITEM}) > band.bytes / 2
    )
    huge = 16e6 if column.binary_bytes else 1e6
    return max(
        grade(band.size, 6000, 20_000) * grade(band.size / column.usual_size, 5, 16),
        0.7 * grade(band.size, 12_000, 40_000) if is_document else 0,
        grade(band.size, huge, 4 * huge),
    )


def _is_for_sharing(facts: FileFacts, profile: Profile) -> bool:
    """Little but the value, with a hash of it or with other tables pointing to it."""
    columns = profile.tree.column_bytes
    parents = {link.parent for each in facts.profiles.values() for link in each.links}
    is_looked_up = any(map(HASH.search, columns)) or profile.tree.name in parents
    return len(columns) <= 4 and is_looked_up


def _columns(facts: FileFacts) -> Iterator[tuple[Profile, str, Column]]:
    for profile in facts.judged_profiles():
        yield from ((profile, name, column) for name, column in profile.columns.items())


RULES = (bulky_fields, repeated_content, numbers_as_text, changing_keys)
