"""Creating, changing and deleting projects, and creating threads in them."""

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.commands.decision import Decision, require
from workbench.t3.pipeline.v1.model.state import find


def create_project(d: Decision) -> list[Event]:
    require(not find(d.state["projects"], d["projectId"]), "the project already exists")
    _require_unused_root(d)
    fields = d.given("title", "workspaceRoot", "defaultModelSelection")
    return [d.change("project.created", **fields, faviconPath=None, scripts=[], createdAt=d.at)]


def update_project(d: Decision) -> list[Event]:
    _require_unused_root(d)
    fields = d.given("title", "workspaceRoot", "defaultModelSelection", "defaultThreadEnvMode")
    return [d.change("project.meta-updated", **fields, **d.given("faviconPath", "scripts"))]


def delete_project(d: Decision) -> list[Event]:
    threads = [
        thread["id"]
        for thread in d.state["threads"]
        if thread["projectId"] == d["projectId"] and thread["deletedAt"] is None
    ]
    require(d["force"] or not threads, "the project still has threads; pass force to delete them")
    return [
        *(d.event("thread.deleted", threadId=thread, deletedAt=d.at) for thread in threads),
        d.event("project.deleted", deletedAt=d.at),
    ]


def create_thread(d: Decision) -> list[Event]:
    project_id, earlier = d.project["id"], find(d.state["threads"], d["threadId"])
    require(not earlier or earlier["deletedAt"], "the thread already exists")
    fields = d.given(
        "title", "modelSelection", "runtimeMode", "interactionMode", "branch", "worktreePath"
    )
    return [d.change("thread.created", projectId=project_id, **fields, createdAt=d.at)]


def _require_unused_root(d: Decision) -> None:
    roots = {
        project["workspaceRoot"]
        for project in d.state["projects"]
        if project["deletedAt"] is None and project["id"] != d["projectId"]
    }
    require(d.command.get("workspaceRoot") not in roots, "another project has that workspace root")
