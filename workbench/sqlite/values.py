"""Which of someone's values may be shown: a list of what to hide would always miss something."""

# Words that programs choose from. None is also a usual surname, or tells of health, belief or sex.
_COMMON_WORDS = frozenset(
    """
    trace debug info information notice warn warning error err fatal critical severe verbose alert
    emergency log audit exception

    new open opened closed active inactive enabled disabled pending queued scheduled waiting ready
    idle busy running started starting stopped stopping paused resumed done complete completed
    finished succeeded success successful ok failed failure fail passed crashed canceled cancelled
    aborted interrupted skipped pruned retry retrying timeout expired stale dead deleted removed
    archived trashed hidden visible draft published unpublished approved rejected accepted declined
    denied resolved unresolved processing processed streaming sent received delivered read unread
    synced dirty cached locked unlocked blocked valid invalid created updated changed added modified
    inserted in_progress todo online offline connected disconnected uploaded downloaded

    user assistant system developer tool function agent bot admin owner member guest anonymous
    editor viewer client server worker manual auto automatic webhook trigger cron api cli web

    true false yes no on off null none unknown other default all any low medium high normal public
    private internal external local remote global main primary secondary inbound outbound input
    output stdin stdout stderr production staging development test

    get post put patch delete head options create insert update upsert remove add set write

    text string integer int float number boolean bool object array list blob binary json xml html
    markdown csv pdf png jpeg jpg gif svg image audio video file folder directory link url document
    message event request response result reasoning thinking comment note task job step session
    thread snapshot checkpoint delta diff chunk part summary progress status heartbeat metric span
    tool_call tool_use tool_result function_call
    """.split()
)


def is_common_word(text: str) -> bool:
    """Whether it says nothing of anyone, as a log level, a status or a role does. In any case."""
    return len(text) < 20 and text.isascii() and text.lower().replace("-", "_") in _COMMON_WORDS
