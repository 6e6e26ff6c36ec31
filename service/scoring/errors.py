"""Every error that a user can act on. The message names the cause."""


class ChoiceRankError(Exception):
    """The base of all the errors below."""


class InputError(ChoiceRankError, ValueError):
    """A request, spec, table or option is wrong."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.cause, self.field = message, field


class LimitError(InputError):
    """The input is past a stated limit."""


class NotFoundError(ChoiceRankError, LookupError):
    """There is no such store, task, release or model."""


class ReleaseError(ChoiceRankError):
    """A release cannot be written, or cannot be trusted as it stands on disk."""
