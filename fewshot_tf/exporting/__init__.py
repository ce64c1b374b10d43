"""Writing a classifier or a run as a SavedModel, a LiteRT file or an ONNX file."""
