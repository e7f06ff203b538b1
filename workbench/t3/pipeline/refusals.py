"""The ways in which a server says no. Clients see the `code` and the message."""

import re


class Refusal(Exception):
    status = 400  # over HTTP

    @property
    def code(self) -> str:
        """The class's name in snake case, such as `thread_not_found`."""
        return re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()


class ThreadNotFound(Refusal):
    status = 404


class Rejected(Refusal):
    """A command breaks an invariant. Its receipt remembers that."""


class Blocked(Rejected):
    """A thread cannot settle yet."""
