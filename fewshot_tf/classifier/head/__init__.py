"""From features to answers: the heads, and how they are fitted. It needs no TensorFlow."""
