"""The commands that chain several stages."""
