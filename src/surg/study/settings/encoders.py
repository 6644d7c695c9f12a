"""A user's own encoders."""

from surg.study.settings.base import Section


class EncoderSettings(Section):
    pass
