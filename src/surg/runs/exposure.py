"""Which surgeries an encoder has learned from, so that it is never scored on them."""

from collections.abc import Iterable, Mapping
from typing import Any

from surg.cache import Cache
from surg.errors import some
from surg.study.model import Fold, Labels

# Under "train" and "val", the "surgeries" by name and the "videos" by the checksum of their files.
Exposure = Mapping[str, Any]


def exposure(labels: Labels, cache: Cache, fold: Fold, earlier: Exposure) -> Exposure:
    """What an encoder has seen once it is trained on `fold`, on top of `earlier` training."""
    seen = {}
    for part, videos in {"train": fold.train, "val": fold.val}.items():
        now = {
            "surgeries": {labels.videos[video].surgery for video in videos},
            "videos": {cache.identities[video]["content"] for video in videos},
        }
        before = earlier.get(part, {})
        seen[part] = {kind: sorted(ids.union(before.get(kind, ()))) for kind, ids in now.items()}
    return seen


def seen_by(cache: Cache, backbone: str, sampler: str | None) -> Exposure | None:
    """What the encoder behind some features has learned from; None if it keeps no record."""
    return cache.find("features", backbone, sampler).settings.get("encoder", {}).get("training")


def leak(labels: Labels, cache: Cache, fold: Fold, seen: Exposure) -> str | None:
    """Why `fold` would flatter an encoder with this history, if it would, and what to do."""

    def surgeries(videos: Iterable[str]) -> set[str]:
        return {labels.videos[video].surgery for video in videos}

    trained, chosen_on = (_known(labels, cache, seen.get(part, {})) for part in ("train", "val"))
    tested = some(sorted(surgeries(fold.test) & (trained | chosen_on)))
    if "surgeries" not in seen.get("train", {}):  # pretraining reads no label, and names no surgery
        remedy = "Use the study's default split, or pretrain on other footage with --videos."
        return f"pretrained on the test surgeries {tested}. {remedy}" if tested else None
    remedy = (
        "Use the split and fold that it was trained on, or fine-tune one for this fold. If those "
        "are other surgeries of the same name, rename them."
    )
    if tested:
        return f"trained or validated on the test surgeries {tested}. {remedy}"
    # The paper's own split has surgeries in both parts, which the split already reports.
    if validated := (surgeries(fold.val) - surgeries(fold.train)) & trained:
        return f"trained on the validation surgeries {some(sorted(validated))}. {remedy}"
    return None


def _known(labels: Labels, cache: Cache, seen: Exposure) -> set[str]:
    """Checksums find a renamed video, and names find one that was encoded or labelled anew."""
    names, contents = set(seen.get("surgeries", ())), set(seen.get("videos", ()))
    return {
        frames.surgery
        for video, frames in labels.videos.items()
        if frames.surgery in names or cache.identities[video]["content"] in contents
    }
