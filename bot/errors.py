"""The errors that cross module lines."""


class UserError(Exception):
    """Something that the person at the terminal can mend. The message names the cause and the cure."""


class Later(Exception):
    """The work cannot be done now, and is to be tried again."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds
