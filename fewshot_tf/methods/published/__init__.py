"""A module for each paper."""
