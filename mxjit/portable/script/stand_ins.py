"""Errors and warnings."""

import warnings


class DataError(ValueError):
    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(message)  # the help names options that only mxjit has


OptionError = DataError


def doubt(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def how_to(key: str, value: str) -> str:
    return f"mxjit's option --read {key}={value}"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
