"""From a request's body to rows or images. Nothing in a body is ever taken for a path."""

import json
import re
from collections.abc import Sequence
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from fitsmith.data import Schema
from fitsmith.data.io.reading import read_bytes
from fitsmith.data.words import listing
from fitsmith.serving.fields import Option

JSON, CSV, FORM = "application/json", "text/csv", "multipart/form-data"
BYTES = "application/octet-stream"
CSV_OPTIONS = [
    Option("separator", str, "For CSV: the character between cells."),
    Option("decimal", str, "For CSV: the decimal mark, . or ,"),
    Option("date_order", str, "For CSV: how to read 01/02/03, as dmy, mdy or ymd."),
    Option("encoding", str, "For CSV: the text encoding, such as cp1250."),
    Option("header", bool, "For CSV: whether the first row holds column names."),
]
MOST_CELLS = 20_000_000
"""Rows x (columns + outputs). A short body can stand for far more, by leaving cells out."""
_LONGEST_INTEGER, _SURROGATE = 300, re.compile(r"\\u[dD]")
_NOT_CSV = (b"\x1f\x8b", b"PK\3\4", b"PAR1", b'{"', b'\xef\xbb\xbf{"')
"""How gzip, workbooks, Parquet and JSON Lines begin. They could unpack to any size."""


def limited(request: Request, max_bytes: int) -> Request:
    """The request, refused as soon as its body is known to be too long."""
    received = 0

    def check(size: int) -> None:
        if size > max_bytes:
            raise HTTPException(
                413, f"The body is over the limit of {max_bytes:,} bytes. Send it in parts."
            )

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        check(received := received + len(message.get("body", b"")))
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def media_type(request: Request, allowed: Sequence[str]) -> str:
    """One of those allowed, which may end in a *. The first is the default."""
    given = request.headers.get("content-type", allowed[0]).partition(";")[0].strip().lower()
    if given not in allowed and f"{given.partition('/')[0]}/*" not in allowed:
        raise HTTPException(415, f"Content-Type must be {' or '.join(allowed)}; got {given!r}.")
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "The body must not be compressed.")
    return given


async def read_images(request: Request) -> list[Any]:
    """The bytes of each upload, or the items of a JSON list."""
    if (kind := media_type(request, [BYTES, "image/*", FORM, JSON])) == JSON:
        given = _json(await request.body())
        images = given.get("images") if isinstance(given, dict) else given
        if not isinstance(images, list):
            raise ValueError('The body must be {"images": [...]}, with each file in base64.')
        return images
    if kind != FORM:
        return [await request.body()]
    async with request.form() as form:
        if texts := [name for name, part in form.multi_items() if not isinstance(part, UploadFile)]:
            raise ValueError(f"The form's field {texts[0]!r} is text, not an uploaded image.")
        files = (part for _, part in form.multi_items() if isinstance(part, UploadFile))
        return [await file.read() for file in files]


def read_rows(body: bytes, kind: str, schema: Schema, options: dict[str, Any], outputs: int) -> Any:
    if kind == JSON:
        rows = _json_rows(body, schema)
        width = len(set().union(*rows)) if isinstance(rows[0], dict) else len(rows[0])
    elif body.startswith(_NOT_CSV):
        raise HTTPException(415, "The body must be plain CSV, as its Content-Type says.")
    else:
        rows = read_bytes(body, like=schema, **{o.name: options[o.name] for o in CSV_OPTIONS})
        width = rows.shape[1]
    if len(rows) * (width := max(width, schema.n_columns) + outputs) > MOST_CELLS:
        raise HTTPException(
            413,
            f"{len(rows):,} rows of {width:,} columns and outputs are over the limit of "
            f"{MOST_CELLS:,} cells. Send them in parts.",
        )
    is_by_name = kind == JSON and isinstance(rows[0], dict)
    return _in_order(rows, schema) if is_by_name and not schema.named else rows


def _json_rows(body: bytes, schema: Schema) -> list[Any]:
    """Records, or lists of values in the order of the model's columns."""
    given = _json(body)
    is_wrapped = isinstance(given, dict) and given.keys() == {"records"}
    if is_wrapped and schema.used_names != ["records"]:
        given = given["records"]
    rows = [given] if isinstance(given, dict) else given
    if not isinstance(rows, list) or set(map(type, rows)) not in ({dict}, {list}) or not any(rows):
        names = f" with the keys {listing(schema.used_names, 8)}" if schema.columns else ""
        raise ValueError(f"The body must be a record{names}, or a list of one or more records.")
    return rows


def _json(body: bytes) -> Any:
    try:
        return _parsed(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


def _parsed(text: str) -> Any:
    """Without what pandas cannot hold: half of an emoji, and integers past a float's range."""
    value = json.loads(text, parse_int=lambda n: int(n) if len(n) < _LONGEST_INTEGER else n)
    if _SURROGATE.search(text):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _in_order(records: list[dict[str, Any]], schema: Schema) -> list[dict[str, Any]]:
    """A model without column names reads by position, and the keys of JSON have no order."""
    if not schema.columns:
        raise ValueError(f"Each row must be a list of {schema.n_columns:,} numbers.")
    given = set().union(*records)
    if absent := [name for name in schema.used_names if name not in given]:
        raise ValueError(f"The data lacks columns that the model was fitted on: {listing(absent)}.")
    return [{c.name: record.get(c.name) for c in schema.columns} for record in records]
