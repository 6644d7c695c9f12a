"""A trainee's feedback, with their videos."""

import re
from dataclasses import replace
from typing import Any

from markupsafe import Markup, escape
from starlette.exceptions import HTTPException

from surg.classlist.peers import example_for
from surg.classlist.records import Trainee
from surg.report.classlist.feedback import Timed
from surg.report.tables import Table
from surg.review.desk import Class
from surg.review.opened import code_of
from surg.review.rater import Rater
from surg.study.times import to_seconds

_TIME = re.compile(r"(?<![\d:])((?:\d:)?\d{1,2}:[0-5]\d)(?!:?\d)")
_MOMENT = Markup('<button class="moment" data-video="{}" data-at="{}">{}</button>')


def trainee_in(the_class: Class, code: str) -> Trainee:
    for trainee in the_class.class_list.trainees:
        if code_of(trainee.name) == code:
            return trainee
    raise HTTPException(404, "That trainee is not in the class now.")


def unseen(rater: Rater, the_class: Class, trainee: Trainee) -> list[str]:
    """The videos whose scores the page would give away."""
    example = example_for(trainee, the_class.peers)
    shown = [*trainee.attempts, *([example[1]] if example else [])]
    return list(dict.fromkeys(one.video for one in shown if rater.must_not_see(one)))


def trainee_page(rater: Rater, the_class: Class, trainee: Trainee) -> dict[str, Any]:
    on_disk = rater.opened.videos

    def playing(part: Any) -> Any:
        """A block or a cell, with its times as buttons."""
        if isinstance(part, Table):
            return replace(part, rows=[list(map(playing, row)) for row in part.rows])
        if not isinstance(part, Timed) or part.video not in on_disk:
            return part
        pieces = enumerate(_TIME.split(part))
        return Markup().join(
            _MOMENT.format(code_of(part.video), to_seconds(piece) or 0, piece)
            if place % 2
            else escape(piece)
            for place, piece in pieces
        )

    sections = the_class.feedback.sections(trainee)
    example = example_for(trainee, the_class.peers)
    return {
        "sections": [replace(one, blocks=list(map(playing, one.blocks))) for one in sections],
        "attempts": [one for one in reversed(trainee.attempts) if one.video in on_disk],
        "example": example if example and example[1].video in on_disk else None,
    }
