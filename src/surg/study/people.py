"""Who is in each video, however the sheets spell their names."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache

from surg.errors import Problem, some
from surg.study.model import Labels, Ratings
from surg.study.names import folded, without_zeros


@lru_cache(maxsize=4096)
def person_key(name: str) -> str:
    """The same for José and jose, or T01 and t-1: taking one person for two would leak."""
    decomposed = unicodedata.normalize("NFD", without_zeros(folded(name)))
    unaccented = re.sub("[\u0300-\u036f]", "", decomposed)
    joined = re.sub(r"(?<!\d)[ ._-]+|[ ._-]+(?!\d)", "", unaccented)  # 1-2 is not 12
    return " ".join(without_zeros(piece) for piece in re.findall(r"\d+|\D+", joined))


def rater_key(name: str) -> str:
    return without_zeros(folded(name))


def share_people(ratings: Ratings, labels: Labels) -> tuple[Ratings, Labels, list[Problem]]:
    """Give each sheet the people that only the other names, and list where the two disagree."""
    spellings = {person_key(name): name for name in ratings.trainees.values()}
    in_labels = {v: spellings.get(person_key(name), name) for v, name in labels.people.items()}
    people = in_labels | ratings.trainees
    videos = {v: replace(frames, person=people.get(v)) for v, frames in labels.videos.items()}

    other_person = [video for video, name in in_labels.items() if people[video] != name]
    other_part = [
        video
        for video, frames in labels.videos.items()
        if labels.has_split and ratings.parts.get(video, frames.part) != frames.part
    ]
    problems = [
        Problem(f"The ratings and the labels give {some(ids)} another {fact}. Make them agree.")
        for fact, ids in {"person": other_person, "part of the split": other_part}.items()
        if ids
    ]
    if not ratings.trainees and people.keys() >= ratings.targets.keys():
        ratings = replace(ratings, trainees=people)
    return ratings, replace(labels, videos=videos), problems
