"""Published networks, written in Keras and filled from the model hub or from a folder."""
