"""The errors and the warning that the library raises."""


class Error(Exception):
    """The base of every error that freerun raises on purpose."""


class DataError(Error, ValueError):
    """A record or a file cannot be used as it stands."""


class FormulaError(Error, ValueError):
    """The text of an equation has a mistake."""


class FitError(Error, ValueError):
    """The model cannot be built, fitted or run as asked."""


class FitWarning(UserWarning):
    """A fit came back, with a reason to doubt it."""
