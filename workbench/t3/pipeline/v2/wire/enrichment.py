"""Repository identities, looked up in the background so that no snapshot waits for Git."""

from collections.abc import Callable, Iterable
from functools import partial

from workbench.t3.pipeline.clock import Timer
from workbench.t3.pipeline.transport.jsontext import Json


class Enrichment:
    def __init__(self, timer: Timer, look_up: Callable[[str], Json | None] | None = None) -> None:
        """Without a way to `look_up` a workspace root, nothing ever resolves."""
        self.identities: dict[str, Json | None] = {}
        self.subscribers: list[Callable[[str], None]] = []
        self._timer, self._look_up = timer, look_up
        self._asked: set[str] = set()

    def cached(self, projects: Iterable[Json]) -> list[Json]:
        enriched = []
        for project in projects:
            root = project["workspaceRoot"]
            enriched.append(project | {"repositoryIdentity": self.identities.get(root)})
            if self._look_up and root not in self._asked:
                self._asked.add(root)
                self._timer(0, partial(self._find, root))
        return enriched

    def _find(self, root: str) -> None:
        self.resolve(root, self._look_up(root) if self._look_up else None)

    def resolve(self, root: str, identity: Json | None) -> None:
        if root not in self.identities or self.identities[root] != identity:
            self.identities[root] = identity
            for subscriber in tuple(self.subscribers):
                subscriber(root)
