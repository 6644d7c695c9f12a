"""The training loop. It knows items, batches and a loss, and nothing of what they hold.

A step depends only on the saved state and its own position, so a resumed run equals an unbroken
one. Any number of processes and any micro-batch size give the same gradients, up to rounding.
"""

from surg.loop.engine import Engine
from surg.loop.steps import fit
from surg.loop.training import Training, cosine, one_cycle, shuffled

__all__ = ["Engine", "Training", "cosine", "fit", "one_cycle", "shuffled"]
