"""The one episodic model, and the options that make it each published method."""
