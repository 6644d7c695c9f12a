"""From a study's sheet, cache and model to its class list."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from surg.classlist.forecasts import Forecasts, forecast_of
from surg.classlist.records import Attempt, ClassList, Forecast, Rubric, Source, Trainee
from surg.classlist.standing import standing
from surg.classlist.to_rate import to_rate
from surg.errors import Problem, SurgError, raise_errors, some
from surg.heads.catalogue import Catalogue
from surg.heads.skill.activity import Activity, activities
from surg.prediction.cached import score_cached
from surg.prediction.choice import Wanted
from surg.prediction.scores import ScoredVideo
from surg.prediction.skill_model import choose_skill_model
from surg.prediction.trust import model_warnings
from surg.runs.learned_from import learned_from
from surg.runs.model_file import SkillModel
from surg.runs.store import RunStore
from surg.study.model import Rating, Ratings, Study, total
from surg.text import natural_key
from surg.workspace import study_problems

SOURCES: dict[str, Source] = {"scored": "predicted", "unfinished": "unfinished", "unlike": "unlike"}
# What that model was warned of is no longer known.
EARLIER_MODEL = "The predictions are from an earlier model, so do not rely on them."


@dataclass(frozen=True)
class Measurements:
    """What is read from the cache. That is the slow part, so a caller may keep it."""

    activities: Mapping[str, Activity]
    scored: Mapping[str, ScoredVideo] = field(default_factory=dict)
    cautions: Sequence[str] = ()  # what holds for every score
    problems: Sequence[Problem] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)  # see `Attempt.doubt`


def measure(store: RunStore, known: Mapping[str, Activity] | None = None) -> Measurements:
    """Each cached video's activity, and the unrated ones' scores if there is a current model.

    The activities that are `known` are not measured again.
    """
    ratings, catalogue = store.study.require_ratings(), Catalogue(store.study)
    measured = dict(known or {})
    unknown = [video for video in ratings.listed if video not in measured]
    measured |= activities(store.study, store.cache, unknown)
    if not any(store.final_models()):
        return Measurements(measured, {}, [EARLIER_MODEL])
    try:
        choice = choose_skill_model(store, catalogue, Wanted())
        scored = score_cached(store, catalogue, choice, ratings.unrated)
    except SurgError as error:
        cause = str(error).partition(", or use the old model")[0].rstrip(".")
        notice = Problem(f"Only earlier predictions are shown. {cause}.", notice=True)
        return Measurements(measured, {}, [EARLIER_MODEL], [notice] if ratings.unrated else [])
    is_known = sorted({bool(one.history) for one in scored.values() if one.scores})
    of_model = [text for known in is_known for text in model_warnings(choice.model, "video", known)]
    cautions = list(dict.fromkeys([*of_model, *choice.warnings]))
    doubts = _doubts_about_ratings(store, choice.model)
    for one in scored.values():
        if own := [warning for warning in one.warnings if warning not in cautions]:
            doubts[one.video] = " ".join(own)
    return Measurements(measured, scored, cautions, choice.problems, doubts)


def _doubts_about_ratings(store: RunStore, model: SkillModel) -> dict[str, str]:
    """Rated videos that may be give-ups, until the sheet says whether they were finished."""
    reasons = dict.fromkeys(model.given_up, "It is so short that it may be a give-up.")
    reasons |= {row: declined.reason for row, declined in model.declined.items()}
    answered = store.study.require_ratings().finished
    return {
        video: f"{reasons[row]} Watch it, and say whether it was finished."
        for row, video in enumerate(learned_from(store, model))
        if row in reasons and video not in answered
    }


def gather(
    store: RunStore, measurements: Measurements | None = None
) -> tuple[ClassList, list[Problem]]:
    """It needs only the sheet. The predictions of unrated videos are kept."""
    study = store.study
    raise_errors(study_problems(study, store.cache))
    ratings, rubric = study.require_ratings(), _rubric(study)
    if not ratings.trainees:
        raise SurgError("The rating sheet names no trainee. Add a `trainee` column to it.")
    measured = measurements or measure(store)
    forecasts = Forecasts(store)
    forecasts.keep(measured.scored.values())
    rows = defaultdict(list)
    for row in (*ratings.rows, *ratings.unfinished_rows):
        rows[row.video].append(row)

    def attempt_of(video: str, trainee: str, number: int) -> Attempt:
        comments = [row.comment for row in rows[video] if row.comment]
        attempt = Attempt(video, trainee, number, ratings.dates.get(video), None, comments=comments)
        attempt = replace(
            attempt, activity=measured.activities.get(video), doubt=measured.doubts.get(video)
        )
        if video in ratings.unfinished:
            reason = "The sheet marks it as not finished."
            return replace(attempt, source="unfinished", reason=reason, gave_up=True)
        if video in ratings.targets:
            attempt = replace(attempt, predicted_before=forecasts.latest(video))
            return _rated(attempt, ratings, rows[video])
        today = measured.scored.get(video)
        return _predicted(attempt, forecast_of(today) if today else forecasts.latest(video))

    trainees = []
    for name in sorted(ratings.histories, key=natural_key):
        history = enumerate(ratings.histories[name], 1)
        attempts = [attempt_of(video, name, number) for number, video in history]
        trainees.append(Trainee(name, attempts, standing(attempts, rubric)))
    raters = {row.rater for own in rows.values() for row in own if row.rater}
    people = sorted({*study.people.values(), *ratings.trainees.values(), *raters})
    shortlist = to_rate(trainees, rubric, study.settings.seed)
    class_list = ClassList(
        rubric, trainees, shortlist, people, measured.cautions, study.settings.note
    )
    return class_list, [*measured.problems, *forecasts.problems, *_left_out(study, class_list)]


def _rubric(study: Study) -> Rubric:
    ratings, standard = study.require_ratings(), study.settings.standard
    rubric = Rubric(ratings.dimensions, ratings.scale, standard.total, standard.running)
    if standard.total is not None and not rubric.lowest < standard.total <= rubric.highest:
        raise SurgError(
            f"surg.toml: the pass mark is {standard.total:g}, but the sum of the scores runs from "
            f"{rubric.lowest:g} to {rubric.highest:g}. Mend `total` under [standard]."
        )
    return rubric


def _rated(attempt: Attempt, ratings: Ratings, rows: Sequence[Rating]) -> Attempt:
    target = ratings.targets[attempt.video]
    low, high = (float(total(np.nan_to_num(target, nan=end))) for end in ratings.scale)
    scores = dict(zip(ratings.dimensions, target.tolist(), strict=True))
    by_rater = [np.array(row.scores) for row in rows if not np.isnan(row.scores).all()]
    return replace(
        attempt,
        source="rated",
        total=float(total(target)),
        low=low,
        high=high,
        scores={dimension: score for dimension, score in scores.items() if not np.isnan(score)},
        raters_totals=[float(total(own)) for own in by_rater],
    )


def _predicted(attempt: Attempt, forecast: Forecast | None) -> Attempt:
    if not forecast:
        return attempt
    return replace(
        attempt,
        source=SOURCES[forecast.status],
        total=forecast.total,
        low=forecast.low,
        high=forecast.high,
        scores=forecast.scores,
        reason=forecast.reason,
    )


def _left_out(study: Study, class_list: ClassList) -> list[Problem]:
    ratings = study.require_ratings()
    waiting = [attempt.video for attempt in class_list.attempts if not attempt.source]
    nobodys = sorted({*study.videos, *ratings.listed} - ratings.trainees.keys())
    missing = sorted(ratings.trainees.keys() - set(ratings.listed))
    notices = {
        "Not scored yet, which `surg run` does": waiting,
        "Not in the class list, as no row of the sheet names their trainee": nobodys,
        "Not in the class list, as their videos were not found": missing,
    }
    return [Problem(f"{what}: {some(ids)}.", notice=True) for what, ids in notices.items() if ids]
