"""Phrases that the findings, the overview and the chart share."""

from workbench.base.text import show

_MINUTE_NS = 60 * 10**9


def duration(ns: float) -> str:
    minutes = ns / _MINUTE_NS
    if minutes < 2:
        return show(ns, "ns")
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"


def times(runs: float) -> str:
    return "once" if round(runs, 1) == 1 else f"{show(round(runs, 1) or runs)} times"
