"""Saved runs and models, their keys, and what their encoders have seen. See `store.py`."""
