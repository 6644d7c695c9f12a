"""The tables and the report of a workflow study."""
