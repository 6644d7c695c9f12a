"""Frozen encoders. Naming one imports no model library; loading it does."""

from surg.extract.encoders.encoder import Encoder, Vision
from surg.extract.encoders.find import encoder_from_module, find_encoder, find_recorded
from surg.extract.encoders.listing import list_backbones

__all__ = [
    "Encoder",
    "Vision",
    "encoder_from_module",
    "find_encoder",
    "find_recorded",
    "list_backbones",
]
