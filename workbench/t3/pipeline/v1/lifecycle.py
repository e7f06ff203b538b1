"""What project and thread lifecycle events change. The SQL rows and the command model share it."""

from collections.abc import Callable

from workbench.t3.pipeline.transport.javascript import Json

Change = Callable[[Json], Json]

NEW_PROJECT_FIELDS = (
    *("title", "workspaceRoot", "defaultModelSelection", "defaultThreadEnvMode", "faviconPath"),
    *("scripts", "createdAt", "updatedAt", "deletedAt"),
)
NEW_THREAD_FIELDS = (
    *("projectId", "title", "modelSelection", "runtimeMode", "interactionMode", "branch"),
    *("worktreePath", "createdAt", "updatedAt"),
)


def _change(*copied: str, **fixed: object) -> Change:
    """Copy the named payload fields that are present, nulls included, and set the fixed ones."""
    names = (*copied, "updatedAt")
    return lambda payload: {name: payload[name] for name in names if name in payload} | fixed


def _delete(payload: Json) -> Json:
    return {"deletedAt": payload["deletedAt"], "updatedAt": payload["deletedAt"]}


def _unsettle(payload: Json) -> Json:
    # Unsettling by hand keeps the thread from settling by itself; new activity does not.
    override = "active" if payload["reason"] == "user" else None
    return {"settledOverride": override, "settledAt": None, "updatedAt": payload["updatedAt"]}


def _reorder(payload: Json) -> Json:
    return {"pinOrderKey": payload["orderKey"], "updatedAt": payload["updatedAt"]}


PROJECT_CHANGES: dict[str, Change] = {
    "project.meta-updated": _change(
        *("title", "workspaceRoot", "defaultModelSelection", "defaultThreadEnvMode"),
        *("faviconPath", "scripts"),
    ),
    "project.deleted": _delete,
}

THREAD_CHANGES: dict[str, Change] = {
    "thread.deleted": _delete,
    "thread.archived": _change("archivedAt", titleRegeneration=None),
    "thread.unarchived": _change(archivedAt=None),
    "thread.settled": _change("settledAt", settledOverride="settled"),
    "thread.unsettled": _unsettle,
    "thread.snoozed": _change("snoozedUntil", "snoozedAt"),
    "thread.unsnoozed": _change(snoozedUntil=None, snoozedAt=None),
    "thread.pinned": _change("pinnedAt", "pinOrderKey"),
    "thread.unpinned": _change(pinnedAt=None, pinOrderKey=None),
    "thread.pin-reordered": _reorder,
    "thread.meta-updated": _change(
        "title", "titleRegeneration", "modelSelection", "branch", "worktreePath"
    ),
    "thread.runtime-mode-set": _change("runtimeMode"),
    "thread.interaction-mode-set": _change("interactionMode"),
}

# The state that a running turn ends in when its session reports each status.
TURN_ENDINGS = {
    "idle": "completed",
    "ready": "completed",
    "error": "error",
    "interrupted": "interrupted",
    "stopped": "interrupted",
}
