"""A study's data in and out, for a researcher's own scripts. docs/python.md."""
