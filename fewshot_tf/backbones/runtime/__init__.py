"""Frozen transformers in ONNX Runtime, in int8 or float32.

The Keras layer is the network's one definition. `conversion` traces it, once, with TensorFlow; the
`RuntimeNetwork` that comes of it loads and runs without.
"""
