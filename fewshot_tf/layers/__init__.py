"""Adapters, heads and losses. They own weights, never an episode's state."""
