"""Heads that recognise workflow, on cached features or on pixels. docs/workflow-heads.md."""

from surg.train.workflow.training import train_workflow

__all__ = ["train_workflow"]
