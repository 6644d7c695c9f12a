"""Which videos must stay on one side of a split."""

from collections import defaultdict
from collections.abc import Mapping

Group = tuple[str, ...]  # videos that stay together


def group_videos(
    contents: Mapping[str, str], people: Mapping[str, str], surgeries: Mapping[str, str] = {}
) -> list[Group]:
    """The videos that must stay together: those that share a person, a surgery or their content."""
    if all(len(set(links.values())) == len(links) for links in (contents, surgeries)):
        by_person = defaultdict(list)  # nothing links two people
        for video in sorted(contents):
            by_person[people.get(video) or (video,)].append(video)
        return [tuple(group) for group in by_person.values()]
    from scipy.cluster.hierarchy import DisjointSet  # takes a third of a second

    linked = DisjointSet(contents)
    for links in (contents, people, surgeries):
        first_with: dict[str, str] = {}
        for video in contents.keys() & links.keys():
            linked.merge(video, first_with.setdefault(links[video], video))
    groups = defaultdict(list)
    for video in sorted(contents):
        groups[linked[video]].append(video)
    return [tuple(group) for group in groups.values()]
