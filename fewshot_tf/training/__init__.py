"""Pre-training and meta-training, with exact resume."""
