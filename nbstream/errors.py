"""The errors that nbstream raises on purpose. Each message is fit to show to a user."""


class NbstreamError(Exception):
    """The base of every error below."""


class BadRecord(NbstreamError, ValueError):
    """A record cannot be understood. The message never quotes the record's text."""


class BadSettings(NbstreamError, ValueError):
    """A setting is invalid, or contradicts what the model was created with."""


class BadFile(NbstreamError):
    """An input file cannot be read."""


class BadModel(NbstreamError):
    """The stored model is damaged, unsafe where it is, or written by a newer release."""


class ModelMissing(NbstreamError):
    """The store holds no model of this name."""


class StoreUnavailable(NbstreamError):
    """The store cannot be reached. A write that was under way may or may not have happened."""


class StoreFull(StoreUnavailable):
    """The store has no room to learn. It can still be read, and can still forget."""
