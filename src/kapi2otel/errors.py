"""Expected failures. Each has a message that is fit to show as it is."""


class Error(Exception):
    """The base of every error that kapi2otel raises on purpose."""


class InputError(Error):
    """An input is missing, cannot be read, or is not a log."""


class BlockError(Error):
    """Text is not a readable Trace block."""


class LimitError(BlockError):
    """A block is past one of the documented limits."""


class DeliveryError(Error):
    """Nothing more can be sent to an endpoint."""
