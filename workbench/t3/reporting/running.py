"""Which of T3's designs a user's own checkout or file is running, as far as that can be seen."""

from collections.abc import Iterator

from workbench.results.display.headlines import listed, short
from workbench.results.document import Document

_SEEN_IN_ITS_SQL = {
    "rescan": "v1 without the streaming fix: it rereads a thread for each piece of an answer",
    "scoped": "v1 with half of the streaming fix: it no longer rereads the thread",
    "routed": "v1 with the streaming fix",
    "v2": "v2, which stores the whole text so far with each update",
}
_TODAY = {"v1": "`routed`, `paged` and `slim`", "v2": "`v2` and `bounded`"}


def designs_of_checkouts(results: Document, names: list[str]) -> Iterator[str]:
    predicted = (row for row in results.predictions if "design" in row.params)
    seen = {row.variant: str(row.params["design"]) for row in predicted}
    for name in names:
        if design := _SEEN_IN_ITS_SQL.get(seen.get(name, "")):
            yield f"“{short(name)}” runs {design}. Our model calls that `{seen[name]}`."
        else:
            yield f"Which design “{short(name)}” runs was not seen; `server-delta` shows that."


def design_of_source(results: Document) -> Iterator[str]:
    generations = [each for each in _TODAY if each in results.distinct("generation")]
    if not generations:
        return
    yield (
        f"The threads measured here were written by T3's {listed(generations)}. An up-to-date "
        f"server runs the designs called {'; '.join(_TODAY[each] for each in generations)}."
    )
    if "v1" in generations:
        yield (
            "A file does not show whether its server has v1's fixes, so the charts give both. "
            "`workbench report --checkout` tells them apart."
        )
