"""The errors a user can meet. Each message is a line or two: the file, the cause, the remedy."""


class SegBananaError(Exception):
    """A failure that is explained to the user without a traceback."""

    exit_status = 1


class InputError(SegBananaError):
    """A file, option or setting that cannot be used as given."""

    exit_status = 2


class ModelError(SegBananaError):
    """A model cannot be fetched, loaded or used."""


class Cancelled(SegBananaError):
    """The caller cancelled the run."""
