"""A panel for each cost, with a bar for the unchanged program and for each change."""

from textwrap import fill

from matplotlib import pyplot
from matplotlib.figure import Figure

from workbench.base.text import printable, show
from workbench.display.looks import AFTER, BEFORE, BETWEEN
from workbench.display.theme import themed
from workbench.results.metrics import label, unit_of
from workbench.tuning.findings import PRICED, Findings
from workbench.tuning.replays import Proof

_LABEL_WIDTH, _LABEL_LINES = 46, 3


def draw(found: Findings) -> Figure:
    proofs = [
        (_name(each, each.sql.strip() or f"Without {each.replaces}"), each)
        for each in found.changes
    ]
    if found.together:
        proofs.append((_name(found.together, "Together"), found.together))
    names = ["Unchanged", *(name for name, _ in proofs)]
    totals = [found.unchanged, *(proof.after for _, proof in proofs)]
    looks = [BEFORE, *(AFTER if proof.recommended else BETWEEN for _, proof in proofs)]
    with themed():
        figure = pyplot.figure(figsize=(11, 1.1 + 0.75 * len(names)), layout="constrained")
        panels = figure.subplots(1, len(PRICED), sharey=True)
        for panel, metric in zip(panels, PRICED, strict=True):
            values = [getattr(each, metric) for each in totals]
            bars = panel.barh(range(len(names)), values, 0.5, color=[look[0] for look in looks])
            panel.bar_label(bars, [show(value, unit_of(metric)) for value in values], padding=3)
            panel.set(title=label(metric), xticks=[], xlim=(0, max(1, *values) * 1.7))
            panel.grid(visible=False)
            panel.spines[["top", "right", "bottom"]].set_visible(False)
        panels[0].set_yticks(range(len(names)), names, parse_math=False)
        panels[0].invert_yaxis()
        figure.suptitle("What the whole recording costs; less is better")
    return figure


def _name(proof: Proof, text: str) -> str:
    lines = fill(printable(" ".join(text.split())), _LABEL_WIDTH, max_lines=_LABEL_LINES)
    if proof.recommended:
        return lines
    return f"{lines}\n({'ALTERS ANSWERS' if proof.identical is False else 'not recommended'})"
