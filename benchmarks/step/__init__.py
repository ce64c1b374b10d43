"""One training step, input included, beside plain Keras, PyTorch and the machine's matmul rate."""
