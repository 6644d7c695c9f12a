"""`surg pretrain`: teach a VideoMAE encoder to fill in masked clips of unlabelled video."""

from surg.train.pretrain.command import pretrain

__all__ = ["pretrain"]
