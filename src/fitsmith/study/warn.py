"""Warnings that point at the user's line, whether that calls `fmin` or `Study`."""

import inspect
import warnings


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fitsmith."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
