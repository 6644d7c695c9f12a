"""Heads that recognise workflow, on cached features or on pixels. docs/workflow-heads.md."""
