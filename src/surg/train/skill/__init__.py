"""Skill heads: from cached features and comments to a score for each dimension."""
