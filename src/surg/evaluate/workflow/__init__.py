"""Scoring workflow models: official metrics, result rows and their part of the report."""
