"""The tables, the wording and the report of a skill study."""
