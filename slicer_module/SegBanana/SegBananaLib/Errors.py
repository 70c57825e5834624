"""Failures whose text is shown to the user as it is."""


class SegBananaError(Exception):
    """Names the cause and the remedy."""


class ServerError(SegBananaError):
    """The server answered, and refused."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Conflict(SegBananaError):
    """Someone else submitted this case since it was opened."""


class LargeDownload(SegBananaError):
    """The set-up can go on only with more than the user agreed to."""


class Cancelled(SegBananaError):
    def __init__(self, message: str = "Cancelled. Nothing was changed.") -> None:
        super().__init__(message)
