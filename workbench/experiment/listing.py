"""What `workbench list` prints.

Importing every study loads SQLAlchemy, aiohttp and the whole model, which takes over a second.
So the text is kept in `data/studies.txt`, which `make listing` writes and a test keeps true.
"""

from typing import TYPE_CHECKING

from workbench import bundled
from workbench.base.subjects import study_modules

if TYPE_CHECKING:
    from workbench.experiment.study import Study


def listing() -> str:
    """Only a study that is newer than the kept text is imported."""
    entries = (bundled.DATA / "studies.txt").read_text(encoding="utf-8").strip().split("\n\n")
    kept = {entry.partition(":")[0]: entry for entry in entries}
    found = [entry for name, entry in kept.items() if name in study_modules()]
    if added := [name for name in study_modules() if name not in kept]:
        from workbench.experiment.catalog import find_study

        found += [describe(find_study(name)) for name in added]
    return "".join(f"{entry}\n\n" for entry in found)


def describe(study: "Study") -> str:
    from workbench.results.metrics import show_setting

    lines = [f"{study.name}: {study.question}"]
    variants = dict.fromkeys(variant.name for variant in study.variants)
    lines.append(f"  variants: {', '.join(variants)}" if variants else "  needs --checkout")
    for each in study.parameters:
        quick, full = (",".join(map(show_setting, each.values(full=f))) for f in (False, True))
        longer = f"; --full: {full}" if full != quick else ""
        lines.append(f"  {each.name}={quick}  ({each.about}{longer})")
    if study.on_source is not None:
        names = [each.name for each in study.on_source.get("parameters", study.parameters)]
        lines.append(f"  with --source: {', '.join(['thread', *names])}")
    return "\n".join(lines)


if __name__ == "__main__":
    from workbench.experiment.catalog import studies

    print(*map(describe, studies()), sep="\n\n")
