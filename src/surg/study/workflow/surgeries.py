"""Following each surgery across the datasets, and the guard against one on both sides."""

from collections import defaultdict
from collections.abc import Mapping

from surg.errors import Problem, some
from surg.study.model import PARTS, Fold, Labels

PART_WORDS = {"train": "training", "val": "validation", "test": "test"}


def surgeries_of(labels: Labels, contents: Mapping[str, str]) -> dict[str, str]:
    """Each video's surgery, as `merge_surgeries` joins them."""
    surgeries = {video: rows.surgery for video, rows in labels.videos.items()}
    return merge_surgeries(surgeries, contents, labels.people)


def merge_surgeries(
    surgeries: Mapping[str, str], contents: Mapping[str, str], people: Mapping[str, str]
) -> dict[str, str]:
    """Surgeries that hold copies of one video are taken as one, and so are one person's.

    Where all are by one person, there is nobody to keep apart.
    """
    merged = _merge(surgeries, contents)
    return _merge(merged, people) if len(set(people.values())) > 1 else merged


def _merge(surgeries: Mapping[str, str], links: Mapping[str, str]) -> dict[str, str]:
    """Give the surgeries of linked videos the name of the first that is listed."""
    originals: dict[str, str] = {}  # link -> the first surgery that holds it
    pairs = []
    for video, surgery in surgeries.items():
        link = links.get(video)
        if link and (original := originals.setdefault(link, surgery)) != surgery:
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


def guard(
    fold: Fold, surgeries: Mapping[str, str], people: Mapping[str, str] = {}
) -> list[Problem]:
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
            who, remedy = f"Surgery {surgery}", "Put all its videos in one part."
            if len(set(people.values())) > 1 and parts["test"][0] in people:
                who = people[parts["test"][0]]
                remedy = "Put all their videos in one part, or accept that with --split own."
            problems.append(Problem(f"{who} is on both sides of the split: {where}. {remedy}"))
        else:
            trained_and_validated.append(f"{surgery} ({', '.join(parts['train'] + parts['val'])})")
    if trained_and_validated:
        message = (
            "Some surgeries are both trained and validated on, so validation flatters a little; "
            f"the test part is clean: {some(trained_and_validated)}."
        )
        problems.append(Problem(message, notice=True))
    return problems
