"""Scoring a skill study, and its part of the report."""
