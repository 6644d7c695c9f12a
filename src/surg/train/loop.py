"""The training loop's public names. It lives in `surg.loop`, below the heads that use it."""

from surg.loop import Engine, Training, cosine, fit, one_cycle, shuffled

__all__ = ["Engine", "Training", "cosine", "fit", "one_cycle", "shuffled"]
