"""The pictures and labels that a classifier is given, and the examples that it keeps."""
