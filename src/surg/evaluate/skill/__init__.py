"""Scoring a skill study: its rows, the verdict, and what the ratings themselves show."""
