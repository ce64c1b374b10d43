"""The papers' tables: a recipe for each figure, the budgets that shorten them, and their results."""
