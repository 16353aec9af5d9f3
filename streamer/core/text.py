"""Users' text, made safe to show."""

_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    """Shows control characters as escapes, so that a label cannot steer the terminal."""
    return text.translate(_ESCAPES)
