"""Two variants, cut out of their results and given one name, so that their rows match."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.errors import InputError, unknown
from workbench.results.table import Results


def one_variant_each(
    base: Results, new: Results, variants: Sequence[str]
) -> tuple[Results, Results]:
    names = variants.split(",") if isinstance(variants, str) else list(variants)
    if len(names) != 2:
        raise InputError(f"give two variants to compare, such as before,after; not {len(names)}")
    first, second = (name.strip() for name in names)
    if base is new and first == second:
        raise InputError(f"comparing {first} with itself would prove nothing")
    base, new = _only(base, first, second), _only(new, second, second)
    if not base.rows:
        raise InputError(f"{first} has no rows to compare with: {base.notes[0].text}")
    return base, new


def _only(results: Results, variant: str, shown_as: str) -> Results:
    rows = [replace(row, variant=shown_as) for row in results.rows if row.variant == variant]
    answers = [replace(a, variant=shown_as) for a in results.answers if a.variant == variant]
    failures = [
        note
        for note in results.notes
        if note.kind == "failure"
        and (variant == "default" or note.text.startswith(f"{variant} at "))
    ]
    if not rows and not failures:
        raise unknown("variant", variant, results.distinct("variant"))
    return replace(
        results,
        rows=tuple(rows),
        answers=tuple(answers),
        notes=tuple(failures),
        environment=results.environment_of(variant),
    )
