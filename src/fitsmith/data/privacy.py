"""What keeps single rows' values out of a model file. See docs/reference/privacy.md."""

import hashlib
import re
from collections.abc import Iterable

import mmh3

COMMON_ROWS = 5
"""A value that fewer rows share could name one of them, and is never stored in the clear."""
HASHED = "HASH:"
"""Begins a hashed category. No other does, since categories are in lower case."""

_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_QUOTED_VALUES = re.compile(rf"(?<!\w){_QUOTED}(?:, {_QUOTED})*(?: and [\d,]+ more)?(?!\w)")


def salt_of(values: Iterable[str]) -> int:
    """Drawn from the values themselves, so that each column has its own and a refit the same."""
    digest = hashlib.blake2b("\n".join(sorted(values)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 2  # two seeds in a row must fit a signed 32-bit integer


def hashed(text: str, salt: int) -> str:
    """Two 32-bit MurmurHash3 values, which onnxruntime can compute too."""
    data = text.encode()
    return f"{HASHED}{mmh3.hash(data, salt, False):08x}{mmh3.hash(data, salt + 1, False):08x}"


def without_values(messages: Iterable[str], names: Iterable[str]) -> list[str]:
    """Messages without what they quote, apart from these names of columns and classes."""
    allowed = {repr(spelling) for name in names for spelling in (name, name[:60])}

    def withheld(quoted: re.Match[str]) -> str:
        return quoted[0] if allowed.issuperset(re.findall(_QUOTED, quoted[0])) else "[withheld]"

    return [_QUOTED_VALUES.sub(withheld, message) for message in messages]
