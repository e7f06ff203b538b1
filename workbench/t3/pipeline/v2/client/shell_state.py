"""What a client holds of the sidebar."""

from dataclasses import dataclass, field

from workbench.t3.pipeline.transport.jsontext import Json


@dataclass
class ShellState:
    sequence: int = 0
    projects: dict[str, Json] = field(default_factory=dict)
    threads: dict[str, Json] = field(default_factory=dict)

    def apply(self, item: Json) -> None:
        subject, _, verb = item["kind"].partition(".")
        if "resolvedRepositoryIdentityRoots" in item:
            self._enrich(item["snapshot"]["projects"])
        elif subject == "snapshot":
            snapshot = item["snapshot"]
            self.sequence = snapshot["snapshotSequence"]
            self.projects = {each["id"]: self._known(each) for each in snapshot["projects"]}
            self.threads = {each["id"]: each for each in snapshot["threads"]}
        elif verb and item["sequence"] > self.sequence:
            self.sequence = item["sequence"]
            rows = self.projects if subject == "project" else self.threads
            if verb == "removed":
                rows.pop(item[f"{subject}Id"], None)
            else:
                row = item[subject]
                rows[row["id"]] = self._known(row) if subject == "project" else row

    def _enrich(self, resolved: list[Json]) -> None:
        identities = {each["workspaceRoot"]: each["repositoryIdentity"] for each in resolved}
        for project_id, project in self.projects.items():
            if (root := project["workspaceRoot"]) in identities:
                self.projects[project_id] = project | {"repositoryIdentity": identities[root]}

    def _known(self, project: Json) -> Json:
        """Outside enrichment, a null identity only means that the server has not looked yet."""
        held = self.projects.get(project["id"], {})
        if project["repositoryIdentity"] or held.get("workspaceRoot") != project["workspaceRoot"]:
            return project
        return project | {"repositoryIdentity": held["repositoryIdentity"]}
