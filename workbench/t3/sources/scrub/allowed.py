"""The allow-list: which keys a scrubbed event keeps, by their position in it.

A tree maps each key that is kept to the tree for its value. A list shares its items' tree.
"""

import re
from typing import Any

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport import shapes
from workbench.t3.pipeline.v1.payloads import PAYLOADS
from workbench.t3.pipeline.v2 import events as v2
from workbench.t3.pipeline.v2.store.entities import ENTITIES

Tree = dict[str, Any]

# Fields whose numbers order or count T3's own records. They are kept outside free-form payloads.
COUNTERS = re.compile(r"sequence|(checkpointT|t)urnCount|(\w+O|o)rdinal\w*")
FREE_FORM = frozenset({"payload", "input", "output", "answers", "options"})


def _tree(outline: str) -> Tree:
    """From words, each of which may be followed by its own outline in braces."""
    levels: list[Tree] = [{}]
    for word in re.findall(r"\w+|[{}]", outline):
        if word == "{":
            levels.append(next(reversed(levels[-1].values())))
        elif word == "}":
            levels.pop()
        else:
            levels[-1][word] = {}
    return levels[0]


def _declared(shape: Any) -> Tree:
    hints = shapes.fields(shape) if shape else {}
    return {key: _declared(shapes.record_in(hint)) for key, hint in hints.items()}


# What the projections and the wire read in an activity's payload, and where tools put their output.
_ACTIVITY = _tree("""
    requestId responseMode decision detail title itemType status usedTokens taskId data {
        toolCallId toolName kind command input { command path filePath }
        result { command content { text } } rawOutput { content stdout totalFiles truncated }
        item {
            id type tool server status arguments error durationMs command aggregatedOutput
            changes { path diff } result { content { text } }
        }
    }
""")
_V1 = {type: _declared(shape) for type, shape in PAYLOADS.items()}
_V1["thread.activity-appended"]["activity"]["payload"] = _ACTIVITY
_V2 = {field: Tree() for entity in ENTITIES for field in entity.fields} | _tree("""
    createdBy creationSource branch worktreePath historyOrigin settledOverride settledAt pinnedAt
    snoozedAt snoozedUntil lastError text attachments inputIntent input { persistent } output
    exitCode fileName diffStr oldStr newStr toolName prompt progress result markdown summaryText
    subagentId planId requestId checkpointId contextHandoffId detachedAt completionDelivery
    delegatedCompletion { delivery } modelSelection { instanceId model }
    lineage { parentThreadId relationshipToParent rootThreadId } forkedFrom { type threadId runId }
    nativeItemRef { nativeId } pendingBackgroundTasks { taskId description taskType }
    files { path kind additions deletions } restartCancelledBackgroundWork
    host repository number pullRequests { host repository number }
""")
_UNKNOWN = _tree("threadId projectId")
METADATA = _tree(f"""
    requestId providerTurnId providerItemId adapterKey ingestedAt {" ".join(v2.OPTIONAL_FIELDS)}
""")


def payload_tree(event: Event) -> Tree:
    if event.is_v2:
        return _V2 if event.type in v2.TYPES else _UNKNOWN
    return _V1.get(event.type, _UNKNOWN)
