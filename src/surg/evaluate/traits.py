"""What a model's head says of itself.

A user's own head is in no registry, and its code may be gone. It is an ordinary model: no
baseline, and trained with whichever loss its run names.
"""

from dataclasses import replace

from surg.heads.contract import Head
from surg.heads.registry import HEADS
from surg.runs.run import Model
from surg.study.model import Kind


def built_in_heads(kind: Kind) -> list[Head]:
    return [head for head in HEADS.values() if head.kind == kind]


def built_in_head(model: Model) -> Head | None:
    head = HEADS.get(model.head)
    return head if head and head.kind == model.kind else None


def is_baseline(model: Model) -> bool:
    head = built_in_head(model)
    return head is not None and head.baseline


def is_constant_guess(model: Model) -> bool:
    """The baseline that reads nothing, and so gives every video the same score."""
    head = built_in_head(model)
    return head is not None and head.baseline and not head.reads


def is_history_guess(model: Model) -> bool:
    """The baseline that goes by the trainee's rated attempts."""
    head = built_in_head(model)
    return head is not None and head.baseline and head.needs_history


def is_model(model: Model, other: Model | None) -> bool:
    """Are they the same, whichever splits they were trained on?"""
    return other is not None and replace(model, split=other.split) == other


def has_fixed_loss(model: Model) -> bool:
    """Its loss is part of the method, and no choice to show or compare."""
    head = built_in_head(model)
    return head is not None and not head.takes_loss


def reads_comments(model: Model) -> bool:
    return model.setting == "comments"
