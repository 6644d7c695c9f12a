"""Telling the user which damaged stretches of a video were left out."""

from collections.abc import Sequence

from surg.errors import Problem
from surg.video import Dropout


def dropout_notice(video: str, dropouts: Sequence[Dropout]) -> list[Problem]:
    message = (
        f"{video} is damaged {Dropout.in_words(dropouts)}, which is left out with any labels "
        "there. The other frames keep their times and numbers."
    )
    return [Problem(message, notice=True)] if dropouts else []
