"""Text on its way to a terminal."""


def printable(text: str) -> str:
    """Names and errors are the user's text, and must not steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
