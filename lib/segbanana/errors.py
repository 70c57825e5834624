"""The errors a user can meet. Each message is a line or two: the file, the cause, the remedy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    """A part of a message that names an option of the command line."""

    text: str
    field: str | None = None
    """What a server's client reads instead. By default, the same without its dashes."""

    def __str__(self) -> str:
        return self.text

    def as_field(self) -> str:
        return self.text.removeprefix("--") if self.field is None else self.field


class SegBananaError(Exception):
    """A failure that is explained to the user without a traceback."""

    exit_status = 1

    def __init__(self, *parts: str | Flag) -> None:
        super().__init__("".join(map(str, parts)))
        self.without_flags = "".join(part.as_field() if isinstance(part, Flag) else str(part) for part in parts)
        """The message for a server's client, who sends fields and has no command line."""


class InputError(SegBananaError):
    """A file, option or setting that cannot be used as given."""

    exit_status = 2


class ModelError(SegBananaError):
    """A model cannot be fetched, loaded or used."""


class Cancelled(SegBananaError):
    """The caller cancelled the run."""
