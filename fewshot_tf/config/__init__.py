"""A run's settings: their names, their defaults, and the recipes that hold them."""
