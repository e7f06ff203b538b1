"""The words that T3 and its providers define. Any other word in a log may be someone's own."""

from workbench.t3.files.known_schema import V2_TYPES
from workbench.t3.pipeline.v1.events import PAYLOADS
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS

EVENT_TYPES = frozenset({*PAYLOADS, *V2_TYPES})

_TOOLS = """command_execution file_change mcp_tool_call dynamic_tool_call collab_agent_tool_call
    web_search image_view"""
_STATUSES = """idle starting running ready interrupted stopped error missing preparing queued
    waiting completed failed cancelled rolled_back pending superseded not_loaded active archived
    closed resolved expired draft stale resolved_native resolved_portable consumed inProgress
    declined"""
_BY_FIELD = {
    "aggregateKind": "project thread",
    "kind": f"""{" ".join(REQUEST_KINDS)} tool.started tool.updated tool.completed tool.progress
        task.started task.progress task.updated task.completed context-window.updated
        context-compaction checkpoint.captured turn.plan.updated runtime.error runtime.warning
        added modified deleted root_turn root_run assistant_message reasoning tool_call subagent
        approval_request user_input_request plan proposed_plan todo_list command file-read
        file-change dynamic_tool_call user_input auth_refresh""",
    "type": f"""{_TOOLS} user_message assistant_message reasoning dynamic_tool subagent
        proposed_plan todo_list approval_request user_input_request checkpoint handoff
        run_interrupt_request run_interrupt_result file_search error compaction fork thread_created
        provider_handoff merge_back subagent_spawn subagent_result run node provider_thread image
        text tool_result commandExecution fileChange mcpToolCall""",
    "itemType": _TOOLS,
    "status": _STATUSES,
    "role": "user assistant system",
    "tone": "info tool approval error",
    "decision": "accept acceptForSession decline cancel",
    "responseMode": "message",
    "runtimeMode": "full-access approval-required auto-accept-edits auto",
    "interactionMode": "default plan",
    "reason": "user activity initial",
    "settledOverride": "settled active",
    "inputIntent": "turn_start queued_turn steer promoted_queued_to_steer",
    "relationshipToParent": "fork subagent",
    "historyOrigin": "native v1_import",
    "createdBy": "user agent system",
    "origin": "provider_native app_owned",
}
VALUES = {field: frozenset(words.split()) for field, words in _BY_FIELD.items()}
WORDS = EVENT_TYPES.union(*VALUES.values())
