"""Scoring, statistics and audits."""
