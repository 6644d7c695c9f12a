"""Scoring a workflow study: the official metrics of each model, task and part."""
