"""The errors that users see. Each kind has one exit code."""


class CrawlerError(Exception):
    """The root of every expected failure. Its message is written for the user."""

    exit_code = 3


class NotFoundError(CrawlerError):
    """A known no: the thing asked for does not exist."""

    exit_code = 1


class InputError(CrawlerError, ValueError):
    """A value or a file cannot be used as given."""

    exit_code = 2


class CannotTellError(CrawlerError):
    """The evidence does not reach that far, or the work did not finish."""

    exit_code = 3
