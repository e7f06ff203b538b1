"""A read-only look at someone's own database, which names what makes it slow or large."""
