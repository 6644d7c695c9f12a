"""The rated attempts of one trainee, and their use in scoring another."""

from dataclasses import dataclass, replace

import numpy as np

from surg.errors import SurgError, unknown
from surg.files import digest
from surg.heads.inputs import Inputs
from surg.heads.skill.levels import Levels
from surg.prediction.predictor import Predictor
from surg.runs.learned_from import learned_from
from surg.runs.model_file import SkillModel
from surg.runs.store import RunStore
from surg.study.model import Ratings
from surg.study.people import person_key


@dataclass(frozen=True)
class History:
    rated: Inputs  # the trainee's attempts that have scores and features, from the first
    rows: np.ndarray  # those of them to use
    order: int  # of the attempt to be scored; see `Inputs.order`

    @classmethod
    def of(cls, store: RunStore, model: SkillModel, trainee: str) -> History:
        """For an attempt that comes after all that are rated."""
        ratings, cache = store.study.require_ratings(), store.cache
        entries = {}
        if (model.backbone, model.sampler) in cache.listed():
            settings = cache.find("features", model.backbone, model.sampler).settings
            if digest(settings) == digest(model.features["features"]["settings"]):
                entries = cache.features(model.backbone, model.sampler).entries
        scored = [video for video in ratings.histories[trainee] if video in ratings.targets]
        is_alike = (list(ratings.dimensions), ratings.scale) == (model.dimensions, model.scale)
        if scored and not (entries and is_alike):
            raise SurgError(
                f"The attempts of {trainee} cannot be used: they lack the features, dimensions or "
                "scale of this model. Run `surg run` and use the study's own model, or leave out "
                "--trainee."
            )
        ids = learned_from(store, model)
        given_up = {ids[row] for row in model.given_up} if ids else set()
        videos = [video for video in scored if video in entries and video not in given_up]
        rated = Inputs(cache, videos, (), model.backbone, model.sampler, ratings)
        return cls(rated, np.arange(len(videos)), len(scored))

    def for_video(self, content: str) -> History:
        """Where the sheet lists this footage: at its own place, and without its own rating."""
        assert self.rated.ratings
        identities, ratings = self.rated.cache.identities, self.rated.ratings
        rows = [
            row for row in self.rows if identities[self.rated.videos[row]]["content"] != content
        ]
        places = (
            before
            for video, before in ratings.rated_before.items()
            if identities.get(video, {}).get("content") == content
        )
        return History(self.rated, np.array(rows, int), min(next(places, self.order), self.order))

    def follow(self, predictor: Predictor, inputs: Inputs, setting: str) -> np.ndarray:
        """The scores of the one video of `inputs`."""
        read, reads = predictor.head.read, predictor.head.reads_in(setting)
        assert read and self.rated.ratings
        (learned,) = predictor.members[setting]
        new = replace(read(learned, inputs.declaring(reads)), order=np.array([self.order]))
        rated = read(learned, self.rated.declaring(reads))
        scores = np.stack([self.rated.ratings.targets[video] for video in self.rated.videos])
        return Levels.of(learned.weights).follow(new, rated[self.rows], scores[self.rows])


def find_trainee(ratings: Ratings | None, name: str) -> str:
    """As the sheet spells it."""
    if not ratings or not ratings.histories:
        raise SurgError(
            "--trainee needs a study whose rating sheet has a `trainee` column. Name it with "
            "--study, or leave out --trainee."
        )
    spellings = {person_key(trainee): trainee for trainee in ratings.histories}
    if person_key(name) not in spellings:
        error = unknown("trainee", name, list(ratings.histories))
        raise SurgError(f"{error} For someone new, leave out --trainee.")
    return spellings[person_key(name)]
