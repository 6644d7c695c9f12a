"""Workflow studies: labelled frames from public datasets and from users' own sheets."""
