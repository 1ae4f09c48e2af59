"""Giving freed memory back to the system."""

import ctypes

_EVERY = 2.0


class Heap:
    """As words come and go, Python reallocates their table, and glibc keeps the old ones.

    Under a window of 320,000 words, that alone made a worker 25% larger than when the window
    first filled. Other C libraries have no such call.
    """

    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._version = 0
        self._due = 0.0

    def tidy(self, now: float, model_version: int) -> None:
        """Trim now and then, while the model changes and once after."""
        if self._trim is not None and model_version != self._version and now >= self._due:
            self._version, self._due = model_version, now + _EVERY
            self._trim(ctypes.c_size_t(0))
