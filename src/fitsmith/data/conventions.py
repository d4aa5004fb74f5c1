"""How a table writes its text, numbers and dates."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")
ROWS_BEFORE = "fitsmith rows before"
"""In the `attrs` of a part of a file, so that messages give the file's row numbers."""
CURRENCIES = "fitsmith currencies"
"""In a frame's `attrs`: by column name, the currency whose sign `read_table` took off."""
FOLDER = "fitsmith folder"
"""In a frame's `attrs`: the folder of the file that it was read from, if it may hold paths."""


def folder_of(data: Any) -> Path:
    """Where a table's relative paths start: beside its file, or else in the working directory."""
    return Path(data.attrs.get(FOLDER, "") if isinstance(data, pd.DataFrame) else "")


@dataclass(frozen=True)
class Conventions:
    """None is unknown. `read_table` leaves these in a frame's `attrs`, for a schema to find."""

    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    separator: str | None = None
    omits_keys: bool | None = None
    """Of records, such as JSON objects: whether some lack a key that others have."""

    def __post_init__(self) -> None:
        for name, allowed in (("decimal", DECIMAL_MARKS), ("date_order", DATE_ORDERS)):
            value = getattr(self, name)
            if value is not None and value not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}.")

    @classmethod
    def of(cls, data: Any) -> "Conventions":
        return cls(**data.attrs.get("fitsmith", {})) if isinstance(data, pd.DataFrame) else cls()

    def attach(self, frame: pd.DataFrame) -> None:
        if known := {name: value for name, value in asdict(self).items() if value is not None}:
            frame.attrs["fitsmith"] = known
