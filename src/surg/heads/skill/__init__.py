"""Skill heads: from a video and its comments to a score for each dimension."""
