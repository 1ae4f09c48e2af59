"""When to try a server again."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Outage:
    """Backs off from a server that fails. It is told the time, and never sleeps.

    >>> outage = Outage()
    >>> outage.failed(started=10.0, now=10.0), outage.due(10.05), outage.due(10.15)
    (True, False, True)
    """

    def __init__(self) -> None:
        self.since: float | None = None
        """When the outage began, or None while there is none."""
        self.retry_at = 0.0
        self._pause = _FIRST_PAUSE

    def due(self, now: float) -> bool:
        return now >= self.retry_at

    def failed(self, started: float, now: float) -> bool:
        """Note a failed attempt. True if the outage is new."""
        new = self.since is None
        if new:
            self.since, self._pause = now, _FIRST_PAUSE
        # An attempt that hangs holds up all else, so those get at most half of the time.
        self.retry_at = now + max(self._pause, now - started)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return new

    def succeeded(self) -> bool:
        """Note a success. True if that ends an outage."""
        ended, self.since = self.since is not None, None
        return ended
