"""Following each surgery across the datasets, and the guard against one on both sides."""

from collections import defaultdict
from collections.abc import Mapping

from surg.errors import Problem, some
from surg.study.model import PARTS, Fold, Labels

PART_WORDS = {"train": "training", "val": "validation", "test": "test"}


def surgeries_of(labels: Labels, contents: Mapping[str, str]) -> dict[str, str]:
    """Each video's surgery. Surgeries that hold copies of one video are taken as one."""
    return merge_copies({video: rows.surgery for video, rows in labels.videos.items()}, contents)


def merge_copies(surgeries: Mapping[str, str], contents: Mapping[str, str]) -> dict[str, str]:
    """Give the surgery of each copy the name of its original's, which is the first listed."""
    originals: dict[str, str] = {}  # content -> the first surgery that holds it
    pairs = []
    for video, surgery in surgeries.items():
        content = contents.get(video)
        if content and (original := originals.setdefault(content, surgery)) != surgery:
            pairs.append((original, surgery))
    if not pairs:
        return dict(surgeries)
    from scipy.cluster.hierarchy import DisjointSet  # takes a third of a second

    merged = DisjointSet(surgeries.values())
    names = {surgery: surgery for surgery in merged}  # by the root of each set
    for original, copy in pairs:
        name = names[merged[original]]
        merged.merge(original, copy)
        names[merged[original]] = name
    return {video: names[merged[surgery]] for video, surgery in surgeries.items()}


def guard(fold: Fold, surgeries: Mapping[str, str]) -> list[Problem]:
    """Refuse a test surgery that is trained or validated on; name any in both of those parts."""
    places: dict[str, dict[str, list[str]]] = defaultdict(dict)  # surgery -> part -> videos
    for part in PARTS:
        for video in getattr(fold, part):
            places[surgeries[video]].setdefault(part, []).append(video)
    divided = {surgery: parts for surgery, parts in places.items() if len(parts) > 1}
    problems, trained_and_validated = [], []
    for surgery, parts in sorted(divided.items()):
        if "test" in parts:
            where = " and ".join(
                f"{some(videos)} in the {PART_WORDS[part]} part" for part, videos in parts.items()
            )
            message = f"Surgery {surgery} is on both sides of the split: {where}."
            problems.append(Problem(f"{message} Put all its videos in one part."))
        else:
            trained_and_validated.append(f"{surgery} ({', '.join(parts['train'] + parts['val'])})")
    if trained_and_validated:
        message = (
            "Some surgeries are both trained and validated on, so validation flatters a little; "
            f"the test part is clean: {some(trained_and_validated)}."
        )
        problems.append(Problem(message, notice=True))
    return problems
