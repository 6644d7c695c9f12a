"""Heads: what turns cached features or pixels into scores. `contract.py` says what one is."""
