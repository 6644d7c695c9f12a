"""Brings runs of format 1 up to date, in memory.

They have no checksums, and were keyed by all of a study's labels, whatever the head read. One whose
old key still holds was made from today's data, and so takes today's fingerprints.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from surg.cache import Cache
from surg.files import digest
from surg.runs.fingerprints import TEXT_ENCODER, TRUTH, Fingerprints
from surg.runs.run import Model, Run
from surg.study.model import Study
from surg.video import LABELLED, WHOLE

# What each head read at that format, where it was not just features.
READS = {
    **dict.fromkeys(["mean", "text-only", "prevalence"], ()),
    "duration": ("durations",),
    "auto": ("features", "motion", "trainees"),
    **dict.fromkeys(["zero-shot", "gcn", "no-gcn"], ("features", "prompts")),
    **dict.fromkeys(["resnet50-per-task", "resnet50-multitask"], ("pixels",)),
    **dict.fromkeys(
        ["finetuned", "finetuned-no-gcn", "clip-per-task", "dualcoop", "vlpl", "hspnet"],
        ("pixels", "wording"),
    ),
}
OPTIONS = ("epochs", "batch_size", "last_blocks")  # it did not record whether they were given


class Format1:
    def __init__(self, study: Study, cache: Cache, fingerprints: Fingerprints) -> None:
        self._study, self._cache, self._fingerprints = study, cache, fingerprints

    def upgrade(self, run: Run) -> Run:
        recipe = dict(run.recipe)
        code = {"head": str(recipe.pop("version", 1))}
        if run.model.loss:
            code["loss"] = "1"
        if run.model.setting == "comments" and self._has_had_other_text_encoders():
            code["text encoder"] = "unrecorded"
        inputs = self.inputs(run.model, run.inputs)
        if "prompts" in recipe:
            inputs["prompts"] = recipe.pop("prompts")
        details = replace(run.details, temporal=True) if run.details.time_step else run.details
        return replace(
            run, inputs=inputs, recipe=recipe, code=code, overrides=OPTIONS, details=details
        )

    def inputs(self, model: Model, then: dict[str, str]) -> dict[str, str]:
        """Today's fingerprints if the old key holds, and otherwise ones that match nothing."""
        truth, now = TRUTH[model.kind], self._key(model)
        changed = [name for name in now if then.get(name) != now[name]]
        if changed:
            return {truth if name == "labels" else name: "outdated" for name in changed}
        reads = [truth, *READS.get(model.head, ["features"])]
        if model.setting == "comments":
            reads.append("comments")
        return self._fingerprints.of(model, reads)

    def training_key(self, due: Sequence[Run]) -> str:
        """What named the folder in which these runs' unfinished training was kept."""
        untrained: dict[str, Any] = {"epochs": None, "curves": {}, "details": {}}
        records = [
            {"model": run.model.facets, "fold": run.fold, "seed": run.seed, "videos": run.videos}
            | {"inputs": self._key(run.model), "recipe": run.recipe, **untrained}
            for run in due
        ]
        return digest(records)[:10]

    def has_same_texts(self, recipe: dict[str, Any]) -> bool:
        """Are today's comments encoded as in this `Cache.recipe`?"""
        if (TEXT_ENCODER, None) not in self._cache.listed("texts"):
            return False
        then = recipe.get("texts", {}).get("settings")
        return then == self._cache.find("texts", TEXT_ENCODER).settings

    def _key(self, model: Model) -> dict[str, str]:
        truth = self._study.ratings if model.kind == "skill" else self._study.labels
        cached = self._cache.keys_of(WHOLE if model.kind == "skill" else LABELLED)
        keys = {video: cached.get(video) for video in self._study.videos_for(model.kind)}
        key = {"labels": truth.fingerprint if truth else "", "videos": digest(keys)}
        read = READS.get(model.head, ["features"])
        return key | self._fingerprints.of(model, {"features", "motion"}.intersection(read))

    def _has_had_other_text_encoders(self) -> bool:
        return len(list(self._cache.path.glob(f"texts/{TEXT_ENCODER}-*"))) > 1
