"""The report's parts on real servers: what ran, before and after, and the model beside it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from markupsafe import Markup

from workbench.base.errors import InputError
from workbench.base.text import counted, show
from workbench.display.blocks import (
    Block,
    Failure,
    Heading,
    Paragraph,
    Table,
    as_html,
    first_few,
)
from workbench.display.text import Strong
from workbench.results.comparison import compare
from workbench.results.growth import growths
from workbench.results.headlines import listed
from workbench.results.row import Row, cause_changes, describe
from workbench.results.summary import still_growing
from workbench.results.table import Results
from workbench.results.verdict import NOUNS, grouped
from workbench.sqlite.text import tokens, verb_of
from workbench.t3.reporting.presentation import is_real
from workbench.t3.reporting.transfer import transfer_tables

_MOST_CHANGES, _MOST_GROWING, _MOST_STATEMENTS = 3, 6, 8
_NO_CHANGE = "Nothing changed by more than its tolerance."
_VERBS = {
    "SELECT": "Reads",
    "WITH": "Reads",
    "INSERT": "Writes",
    "UPDATE": "Writes",
    "DELETE": "Deletes from",
}


def server_sections(results: Results) -> tuple[Markup, Markup]:
    """What goes before the studies, and what after them."""
    real = replace(results, rows=tuple(filter(is_real, results.rows)))
    names = [str(name) for name in real.distinct("variant")]
    opening = {
        "Before and after": [b for pair in pairwise(names) for b in _changes(real, *pair)],
        "What still grows" + (f" in “{names[-1]}”" if names[1:] else ""): _growing(real, names[-1]),
    }
    closing: dict[str, Sequence[Block]] = {
        "What was run": [_checkouts(real, names)],
        "Thread transfer impact": list(transfer_tables(real)),
        "The model beside the real server": list(_predictions(real)),
    }
    return _under_headings(opening), _under_headings(closing)


def _under_headings(sections: Mapping[str, Sequence[Block]]) -> Markup:
    filled = {title: tables for title, tables in sections.items() if tables}
    return as_html(block for title in filled for block in (Heading(title), *filled[title]))


def _checkouts(results: Results, names: list[str]) -> Table:
    keys = {
        "revision": "Commit",
        "dirty": "Uncommitted changes",
        "node": "Node",
        "sqlite": "SQLite",
    }
    words = {"true": "yes", "false": "no"}
    known = ([results.environment_of(name).get(key, "unknown") for key in keys] for name in names)
    lines = [
        [name, *(words.get(v, v) for v in own)] for name, own in zip(names, known, strict=True)
    ]
    return Table(["Checkout", *keys.values()], lines)


def _changes(results: Results, before: str, after: str) -> list[Block]:
    title = f"From “{before}” to “{after}”"
    try:
        verdict = compare(results, variants=(before, after))
    except InputError as error:
        return [Failure(f"{title}: {error}")]
    groups = grouped(verdict.changes)
    kinds = Counter(change.kind for change, _ in groups)
    tally = listed([counted(n, NOUNS.get(kind, kind)) for kind, n in kinds.items()])
    outcome = verdict.headline.partition(".")[0]
    said = f"Counting each metric of a scenario once: {tally}." if tally else _NO_CHANGE
    items = [verdict.brief(change) for change, _ in groups]
    lead = Paragraph((Strong(f"{title}: {outcome.lower()}."), f" {said}"))
    return [lead, *first_few(items, _MOST_CHANGES)]


def _growing(results: Results, name: str) -> list[Block]:
    rows = results.where(variant=name).rows
    if found := still_growing(rows):
        return first_few(found, _MOST_GROWING)
    if any(len(each.rows) > 2 for each in growths(rows)):
        return [Paragraph("No count or heap size grows linearly or faster at these sizes.")]
    return [Paragraph("That was not seen: it takes three sizes to tell.")]


def _predictions(results: Results) -> Iterator[Table]:
    """Each study at its largest size, where a difference shows most."""
    real = {row.key: row for row in results.rows}
    pairs: dict[tuple[str, str], dict[str, tuple[Row, Row]]] = {}
    for model in sorted(
        results.predictions, key=lambda row: float(row.params.get("activities", 0))
    ):
        params = {name: value for name, value in model.params.items() if name != "design"}
        if model.causes and (row := real.get(replace(model, params=params).key)):
            pairs.setdefault((row.study, row.variant), {})[row.metric] = row, model
    for (study, variant), metrics in sorted(pairs.items()):
        row, model = next(iter(metrics.values()))
        design = f"; the model runs {model.params['design']}" if "design" in model.params else ""
        title = f"{study} on {variant}, at {describe(row.params)}{design}"
        yield (
            _by_statement(title, metrics, results.callers.get(row.series, {}))
            if "statements" in metrics
            else _by_field(title, row, model)
        )


def _by_statement(
    title: str, metrics: Mapping[str, tuple[Row, Row]], callers: Mapping[str, str]
) -> Table:
    """The model's SQL is not T3's to the letter, so statements are matched by verb and table."""
    rows = [row for metric in ("statements", "rows_read", "vm_steps") for row in metrics[metric]]
    parts = [_by_table(row) for row in rows]

    def gap(name: str) -> float:
        return sum(
            abs(parts[n][name] - parts[n + 1][name]) / (rows[n].value or 1) for n in (0, 2, 4)
        )

    functions: dict[str, str] = {}
    for row in (rows[2], rows[0]):
        for statement in row.causes:
            functions.setdefault(_access(statement), callers.get(statement, "").partition(";")[0])
    names = sorted(
        filter(gap, {name for each in parts for name in each}), key=lambda n: (-gap(n), n)
    )
    lines = [["In all", *(show(row.value) for row in rows), ""]]
    lines += [
        [
            name,
            *(
                show(each[name]) if row.value is not None else "missing"
                for each, row in zip(parts, rows, strict=True)
            ),
            functions.get(name, ""),
        ]
        for name in names[:_MOST_STATEMENTS]
    ]
    sides = [
        f"{what}, {side}" for what in ("Calls", "Rows", "VM steps") for side in ("real", "model")
    ]
    return Table(
        ["Where they differ most", *sides, "T3's function"], lines, numbers=range(1, 7), title=title
    )


def _by_field(title: str, row: Row, model: Row) -> Table:
    row = replace(row, causes=_masked_like(row.causes, model.causes))
    gaps = cause_changes([row], [model])
    names = sorted(gaps, key=lambda name: -abs(gaps[name]))[: _MOST_STATEMENTS // 2]
    lines = [["In all", row.shown, model.shown]]
    lines += [
        [name, *(show(each.causes.get(name, 0), "bytes") for each in (row, model))]
        for name in names
    ]
    header = [
        "Where they differ most" if names else "No field differs",
        "JSON, real",
        "JSON, model",
    ]
    return Table(header, lines, numbers=(1, 2), title=title)


def _masked_like(fields: Mapping[str, float], others: Mapping[str, float]) -> dict[str, float]:
    """A saved file may have `*` on one side for a key that the other side names."""
    masks = sorted((e for e in others if "*" in e and e not in fields), key=lambda e: e.count("*"))
    patterns = {mask: re.escape(mask).replace(r"\*", r"[^.[]+") for mask in masks}
    found: defaultdict[str, float] = defaultdict(float)
    for name, size in fields.items():
        alike = (mask for mask, pattern in patterns.items() if re.fullmatch(pattern, name))
        found[name if name in others else next(alike, name)] += size
    return found


def _by_table(row: Row) -> defaultdict[str, float]:
    parts: defaultdict[str, float] = defaultdict(float)
    for statement, amount in row.causes.items():
        parts[_access(statement)] += amount
    return parts


def _access(statement: str) -> str:
    tables = (
        token.name
        for before, token in pairwise(tokens(statement))
        if before.syntax in ("FROM", "INTO", "UPDATE")
        and token.kind in ("word", "quoted")
        and not token.syntax
    )
    table, verb = next(tables, None), _VERBS.get(verb_of(statement))
    return f"{verb} {table}" if table and verb else statement
