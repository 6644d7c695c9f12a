"""Synthetic caches, for tests of what reads them."""

from pathlib import Path

import numpy as np

from surg.cache.store import Cache
from surg.files import digest

STILL = {
    "motion": np.zeros((1, 8, 8, 2), "f2"),
    "camera": np.zeros((1, 2), "f2"),
    "view": np.zeros((1, 32), "f2"),
}


def fill_cache(
    folder,
    features=None,
    backbone="dinov2",
    sampler="uniform",
    durations=None,
    texts=None,
    text_encoder=None,
    pixels=None,
    motion=None,
    scans=None,
    videos=(),
):
    """Add to `folder`/cache and return it.

    `features` and `pixels` map video id -> array; `motion` and `scans` map video id -> dict of
    arrays; `texts` maps text -> vector. Pass the study's `videos` if their files are on disk.
    """
    cache = Cache(Path(folder) / "cache")
    cache.create()
    for video in videos:
        cache.index.put(video.id, cache.identify(video))

    def store(level, label, own_sampler, by_video, **how):
        if not by_video:
            return
        values = [np.asarray(a).tobytes().hex()[:64] for v in by_video.values() for a in v.values()]
        settings = {"synthetic": digest([label, own_sampler, values])}
        target = cache.set_for(level, label, settings)
        for video, arrays in by_video.items():
            if video not in cache.index:
                cache.index.put(video, {"content": digest(video), "key": digest(video)})
            duration = (durations or {}).get(video, 60.0)
            attrs = {"video": video, "duration": duration, "frames": round(duration * 30)}
            with target.write(cache.index[video]["key"], video, attrs) as draft:
                draft.attrs["fallback"] = False
                draft.append(**arrays)
        cache.name(target, label, own_sampler, **how)

    def timed(name, by_video):
        arrays = {}
        for video, array in (by_video or {}).items():
            count = len(array) if sampler == "labelled" else 16
            times = np.linspace(0, (durations or {}).get(video, 60.0), count, endpoint=False)
            arrays[video] = {name: array, "index": np.arange(count), "times": times}
        return arrays

    floats = {video: np.asarray(array, "float32") for video, array in (features or {}).items()}
    how = {"backbone": backbone, "weights": None, "exact": False}
    store("features", backbone, sampler, timed("features", floats), **how)
    store("frames", "frames", sampler, timed("pixels", pixels))
    if motion is None and sampler != "labelled" and not cache.listed("motion"):
        motion = dict.fromkeys(floats, STILL)
    store("motion", "motion", None, motion)
    store("scans", "scan", None, scans)
    if texts:
        label = text_encoder or (backbone if sampler == "labelled" else "gpt2")
        target = cache.set_for("texts", label, {"synthetic": label})
        keys = [digest(text) for text in texts]
        with target.write(digest(keys), "texts", {"texts": keys}) as draft:
            draft.append(features=np.stack(list(texts.values())).astype("float32"))
        cache.name(target, label)
    return Cache(cache.path)
