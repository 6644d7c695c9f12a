"""The screen on which a video is watched and rated."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from surg.classlist.forecasts import Forecasts
from surg.classlist.steps import steps_of
from surg.heads.skill.activity import activities
from surg.report.charts import label_colours
from surg.report.parts import Ribbon, Ribbons
from surg.report.tables import Cell, Table
from surg.report.workflow.ribbons import frame_spans, stretches_of, ticks_of
from surg.review.entries import number_cell
from surg.review.forms import rubric_of, version_of
from surg.review.opened import Opened, code_of
from surg.review.rater import Rater
from surg.study import dates
from surg.study.model import total
from surg.study.people import rater_key
from surg.study.sheets import heading_words, to_number
from surg.study.times import to_seconds
from surg.video import Video

PAUSE_COLOUR = "#8a94a0"


@dataclass(frozen=True)
class Dimension:
    name: str
    score: str  # the rater's own, if they have saved one
    grades: list[int]  # to choose from; without any, a number is typed
    meanings: dict[float, str]


def rate_page(rater: Rater, video: Video) -> dict[str, Any]:
    opened, ratings = rater.opened, rater.opened.ratings
    own, to_rate = rater.entered.get(video.id), rater.to_rate(after=video.id)
    rows = rater.desk.entries.read(opened).of(video.id)
    facts = {key: row[key] for row in rows for key in row if row[key]}
    start, end = ratings.spans.get(video.id, (None, None))
    trainee = facts.get("trainee") or ratings.trainees.get(video.id, "")
    day = next(iter(dates.readings(facts.get("date", "")).values()), None)
    day = ratings.dates.get(video.id, day)
    is_rated = video.id in rater.rated
    return {
        "code": code_of(video.id),
        "title": rater.title_of(video.id),
        "trainee": "" if rater.hides_names else trainee,
        "day": None if rater.hides_names else day,
        "asks_trainee": not trainee or ("trainee" in facts and not rater.hides_names),
        "start": to_seconds(facts["start"]) if "start" in facts else start,
        "end": to_seconds(facts["end"]) if "end" in facts else end,
        "dimensions": [_dimension(opened, name, own or {}) for name in ratings.dimensions],
        "scale": ratings.scale,
        "own": own or {},
        "is_in_sheet": is_rated and not own,
        "has_seen": video.id in rater.seen,
        "others": _all_scores(rater, video.id) if is_rated else None,
        "rubric": rubric_of(opened),
        "version": version_of(own),
        "next": code_of(to_rate[0]) if to_rate else None,
    }


def _dimension(opened: Opened, name: str, own: dict[str, str]) -> Dimension:
    key, (low, high) = heading_words(name), opened.ratings.scale
    described = opened.study.settings.ratings.grades
    meanings = next((described[one] for one in described if heading_words(one) == key), {})
    score = to_number(own.get(key, ""))
    has_keys = low.is_integer() and high.is_integer() and 0 <= low < high <= min(low + 9, 10)
    grades = list(range(int(low), int(high) + 1)) if has_keys else []
    return Dimension(name, number_cell(score), grades if score in (None, *grades) else [], meanings)


def _all_scores(rater: Rater, video: str) -> Table:
    """Everyone's, and what the model said before anyone had rated it."""
    ratings, store = rater.opened.ratings, rater.opened.store
    columns: dict[str, list[float]] = {}
    remarks = []
    if own := rater.entered.get(video):
        numbers = (to_number(own.get(heading_words(name), "")) for name in ratings.dimensions)
        columns["You"] = [math.nan if number is None else number for number in numbers]
    for row in (*ratings.rows, *ratings.unfinished_rows):
        if row.video == video and not (own and rater_key(row.rater or "") == rater_key(rater.name)):
            who = f"Rater {row.rater}" if row.rater else "The sheet"
            columns[who] = list(row.scores)
            if row.comment and not rater.hides_names:  # which it may hold
                remarks.append(f"{who}: {row.comment}")
    forecast = Forecasts(store).latest(video) if store.study.ratings else None
    if forecast and forecast.scores:
        columns["The model"] = [forecast.scores[name] for name in ratings.dimensions]
    else:
        remarks.append(f"The model gave no score. {(forecast and forecast.reason) or ''}".strip())
    rows: list[list[Cell]] = [
        [name, *(scores[place] for scores in columns.values())]
        for place, name in enumerate(ratings.dimensions)
    ]
    totals = [
        None if np.isnan(one).all() else float(total(np.array(one))) for one in columns.values()
    ]
    rows.append(["Total", *totals])
    return Table("All scores of this video", ["Score", *columns], rows, " ".join(remarks), digits=1)


def timeline(opened: Opened, video: Video, seconds: float, fps: float) -> Ribbons:
    """Its steps and pauses, as far as they are known."""
    lanes, names = {}, []
    steps = steps_of(opened.store, [video.id]).get(video.id)
    if steps and (known := steps.shown.any(axis=1)).any():
        times = steps.times
        if times is None:
            assert opened.study.labels
            first = video.numbers[0] if video.fps and video.numbers else 0
            times = (opened.study.labels.videos[video.id].numbers - first) / fps
        occurring, labels = np.unique(steps.shown[known].argmax(axis=1), return_inverse=True)
        starts, ends = frame_spans(times[known])
        lane = "Steps, predicted" if steps.predicted else "Steps"
        lanes[lane] = stretches_of(labels, starts / seconds, ends / seconds)
        names = [steps.names[step] for step in occurring]
    colours = label_colours(len(names))
    activity = activities(opened.study, opened.store.cache, [video.id]).get(video.id)
    if activity:
        pauses = [(start / seconds, end / seconds) for start, end in activity.pauses]
        lanes["Pauses"] = {len(names): pauses}
        names, colours = [*names, "Pause"], [*colours, PAUSE_COLOUR]
    detail = "" if activity else "Pauses are shown once a run has measured the video."
    return Ribbons(
        [Ribbon("", detail, lanes or {"Time": {}}, ticks_of(0, seconds))], names, colours
    )
