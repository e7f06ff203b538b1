"""The types of event whose earlier versions a later one replaces."""

from workbench.t3.files.known_schema import THREADS

# Clients act on a deletion's type. A visit does not date its thread, so it replaces only visits.
VISITS = ["thread.visited", "thread.marked-unread"]
THREAD_STATES = [e for e in THREADS.types if e not in ("thread.created", "thread.deleted")]
# Runs, attempts and the like keep every event: those are few, and record when each state began.
NEWEST_STAYS = ["plan.updated", "provider-session.updated"]
# A client lists these where it first saw them.
FIRST_STAYS_TOO = ["message.updated", "node.updated", "turn-item.updated", "subagent.updated"]
T3_COMPACTS = ["thread", "message.updated", "node.updated"]


def can_drop(type: str, *, is_later: bool) -> bool:
    """Whether earlier versions of such an event ever go, in a file from a later T3 or not."""
    others = ["thread.activity-appended", *NEWEST_STAYS, *FIRST_STAYS_TOO]
    return type in THREAD_STATES or type in (T3_COMPACTS if is_later else others)
