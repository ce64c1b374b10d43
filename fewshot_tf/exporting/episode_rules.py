"""What a request to the `episode` signature is refused for, in a SavedModel and in `serve` alike."""

UNEQUAL_SHAPES = "Send one label for each support picture, and as many tasks of queries as of support. Got:"
NEEDS_SUPPORT = "Every task needs at least one labelled support picture."
NEEDS_QUERY = "Send at least one query picture."
NO_PICTURE = "A support label has no picture; pad both with empty strings."
