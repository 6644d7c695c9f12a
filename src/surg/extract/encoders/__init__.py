"""Frozen encoders. Naming one imports no model library; loading it does."""

from surg.extract.encoders.encoder import Encoder
from surg.extract.encoders.find import encoder_from_module, find_encoder, find_recorded
from surg.extract.encoders.listing import list_backbones
from surg.extract.encoders.loading import (
    Vision,
    load_network,
    load_text,
    load_vision,
    machine_choices,
)

__all__ = [
    "Encoder",
    "Vision",
    "encoder_from_module",
    "find_encoder",
    "find_recorded",
    "list_backbones",
    "load_network",
    "load_text",
    "load_vision",
    "machine_choices",
]
