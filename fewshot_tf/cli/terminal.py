"""Users' text on a terminal."""


def printable(text: str) -> str:
    """With control characters spelt out, so that a file's name cannot move the cursor or start a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
