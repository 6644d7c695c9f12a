"""The cache's top folders.

An output, such as motion, is measured while a video is decoded, and has a level of its own. The
cache tells one by its layout and needs no list, so it also looks after those of another version.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from surg.cache.sets import children

STAGES = ("scans", "frames", "features")  # each is made from the one before
FIXED_LEVELS = (*STAGES, "texts", "clips")
PLAYABLE = "playable-copies"  # no level: it holds video files, for `surg review`
RECORDS = ("weights", "videos", "footage", "names")
# A recipe holds these beside its levels.
RECIPE_CHOICES = ("label", "sampler", "backbone", "weights", "exact")


def is_output_name(name: str) -> bool:
    """An output's name serves as a folder, as an array and as a key of a recipe."""
    is_taken = name in (*FIXED_LEVELS, *RECORDS, *RECIPE_CHOICES)
    return not is_taken and bool(re.fullmatch(r"[a-z][a-z0-9_]{0,47}", name))


def outputs_in(root: Path) -> list[str]:
    """The folders NAME that hold a set NAME-HASH, which a user's copy of a level does not."""
    outputs = []
    for folder in sorted(root.glob("*")):
        if is_output_name(folder.name):
            labels = {name.rpartition("-")[0] for name in children(folder)}
            if folder.name in labels:
                outputs.append(folder.name)
    return outputs


def levels_with(outputs: Iterable[str]) -> list[str]:
    """Every level, in the order of a listing."""
    return [*STAGES, *outputs, "texts", "clips"]
