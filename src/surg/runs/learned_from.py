"""Which of a study's videos a model file's nameless rows are, and what it made of them."""

from surg.errors import Problem, some
from surg.runs.model_file import Declined, SkillModel
from surg.runs.store import RunStore


def learned_from(store: RunStore, model: SkillModel) -> list[str]:
    """The id of each row; none unless the model was trained on this study's present ratings."""
    learned = next(iter(model.ensembles.values())).inputs.get("ratings")
    if learned != store.fingerprints.one(model.model(None), "ratings"):
        return []
    videos = list(store.fingerprints.durations)
    return videos if len(videos) == len(model.truth) else []


def declined_videos(store: RunStore, model: SkillModel) -> dict[str, Declined]:
    """The rated videos that it would decline, were their trainees new to it."""
    videos = learned_from(store, model)
    return {videos[row]: why for row, why in model.declined.items()} if videos else {}


def doubts_about(store: RunStore, model: SkillModel) -> list[Problem]:
    """Names the rated videos that may be give-ups, or of another exercise."""
    if not (videos := learned_from(store, model)):
        return []
    unlike = {videos[row] for row, why in model.declined.items() if why.status == "unlike"}
    unfinished = {videos[row] for row in (*model.declined, *model.given_up)} - unlike
    messages = []
    if unfinished:
        messages.append(
            f"These rated attempts may be unfinished: {some(sorted(unfinished))}. Watch how they "
            "end, and put yes or no in a `finished` column of the rating sheet."
        )
    if unlike:
        messages.append(
            f"These rated videos are unlike the others: {some(sorted(unlike))}. If one shows "
            "another exercise, delete its rows from the rating sheet."
        )
    return [Problem(message, notice=True) for message in messages]
