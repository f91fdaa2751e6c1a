class Error(Exception):
    """A failure, such as a full disk or a run that has diverged.

    `keyword` names the setting that is at fault or would help, or is empty.
    """

    def __init__(self, message: str, keyword: str = "") -> None:
        super().__init__(message)
        self.keyword = keyword


class InputError(Error, ValueError):
    """A wrong call or bad input."""


class GptsmithWarning(UserWarning):
    """What the program would print as a warning."""
