"""The one episodic model, and the functions that make it each published method."""
