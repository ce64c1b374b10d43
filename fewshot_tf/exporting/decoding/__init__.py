"""Reading picture files with TensorFlow's own ops, so that a SavedModel takes encoded pictures."""
