"""Features whose libraries are not in the default install."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of an extra's libraries: if one is missing, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}, which comes with fitsmith's {extra} extra. "
            f'In your clone of fitsmith, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
