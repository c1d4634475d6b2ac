"""What the store raises. No Redis or SQLite error leaves this package."""


class NotFound(Exception):
    """There is no such model, version, batch or job."""


class Conflict(Exception):
    """The request contradicts what is stored."""


class Damaged(Exception):
    """Bytes that should hold arrays or a model do not."""


class Unavailable(Exception):
    """The store did not answer or is too busy. A write that was under way may have been stored."""


class Full(Unavailable):
    """The store has no room left. Nothing was written."""


class Unusable(Exception):
    """The store must not be used: it would lose data, or a newer release wrote it."""


class Outdated(Exception):
    """What was read has changed since. `again_if_outdated` starts such work afresh."""
