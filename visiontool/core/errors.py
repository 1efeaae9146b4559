"""The two kinds of failure that are the user's to fix, and so never show a traceback."""


class UserError(Exception):
    """The call, a model or a data set is wrong. The message says what to change."""


class ImageError(UserError):
    """One image cannot be read. Prediction writes an error record and goes on."""
