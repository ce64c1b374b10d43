"""What a classifier's answers are written as: tables, pages and sorted copies."""
