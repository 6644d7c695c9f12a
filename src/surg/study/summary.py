"""A study in a few lines, so that users see how their data was understood."""

from surg.errors import some
from surg.study.model import Labels, Ratings, Study
from surg.video import WHOLE


def describe(study: Study) -> list[str]:
    facts = {"Study": f"{study.root} ({' and '.join(study.kinds)})"}
    facts["Videos"] = f"{len(study.views[WHOLE].keys() | study.videos):,} on disk"
    if rates := {video.fps for video in study.videos.values() if video.fps}:
        folders = sum(video.fps is not None for video in study.videos.values())
        speeds = " or ".join(f"{rate:g}" for rate in sorted(rates))
        facts["Frame folders"] = f"{folders:,} of them, numbered at {speeds} a second"
    if joined := [video for video in study.views[WHOLE].values() if len(video.parts) > 1]:
        facts["Joined"] = some([f"{video.id} ({len(video.parts)} files)" for video in joined])
    if cut := [name for name, video in study.videos.items() if video.crop or video.trim]:
        facts["Cropped or trimmed"] = some(cut)
    if study.ratings:
        facts |= _ratings(study.ratings)
    if study.labels:
        facts |= _labels(study.labels)
    width = max(map(len, facts)) + 2
    return [f"{name + ':':{width}}{fact}" for name, fact in facts.items()]


def _ratings(ratings: Ratings) -> dict[str, str]:
    low, high = ratings.scale
    facts = {
        "Ratings": f"{len(ratings.rows):,}, of {len(ratings.targets):,} videos",
        "Scores": f"{'; '.join(ratings.dimensions)} (each from {low:g} to {high:g})",
    }
    named: dict[str, set[str] | set[int]] = {
        "Raters": {row.rater for row in ratings.rows if row.rater},
        "Trainees": set(ratings.trainees.values()),
        "Attempts": set(ratings.attempts.values()),
        "Own split": set(ratings.parts.values()),
    }
    for title, values in named.items():
        if values:
            facts[title] = f"{len(values)} ({some([str(value) for value in sorted(values)])})"
    facts.setdefault("Trainees", "none named, so a split may test on a person that it trained on")
    for title, videos in {
        "Not yet rated": ratings.unrated,
        "Unfinished": ratings.unfinished,
    }.items():
        if videos:
            facts[title] = f"{len(videos)} ({some(sorted(videos))})"
    if ratings.comments:
        facts["Comments"] = f"on {len(ratings.comments):,} videos"
    return facts


def _labels(labels: Labels) -> dict[str, str]:
    facts = {}
    for column, task in enumerate(labels.tasks):
        frames = [int(video.observed[:, column].sum()) for video in labels.videos.values()]
        facts[f"Task {task.name}"] = (
            f"{len(task.columns)} labels ({task.kind}) on {sum(frames):,} frames "
            f"of {sum(count > 0 for count in frames)} videos"
        )
    if labels.extents and all(extent.unit == "second" for extent in labels.extents.values()):
        facts["Labels taken"] = f"{labels.rate:g} a second"
    if people := sorted(set(labels.people.values())):
        facts["People in the labels"] = f"{len(people)} ({some(people)})"
    return facts
