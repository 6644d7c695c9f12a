"""How a user's loss is applied to skill scores, of which some are blank."""

import torch
from torch import Tensor

from surg.heads.contract import Loss


def rated_loss(loss: Loss, predicted: Tensor, rated: Tensor, counted: Tensor) -> Tensor:
    """Of (videos, dimensions) scores. One that is not `counted` is given as predicted exactly."""
    predicted = torch.where(counted, predicted, predicted.detach())
    rated = torch.where(counted, rated, predicted.detach())
    videos = counted.any(dim=1)
    return loss.function(predicted[videos], rated[videos])
