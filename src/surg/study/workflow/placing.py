"""Placing today's videos in one fold of a workflow split. Whatever has a place keeps it.

A video's *usual* part is the one that the split, the paper or the sheet gives it. Where a task has
no test or validation part, training surgeries are drawn to *stand in* for it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from surg.study.model import PARTS
from surg.study.splits.saved import Placement
from surg.study.workflow.reading import OWN
from surg.study.workflow.roster import Roster
from surg.study.workflow.surgeries import PART_WORDS

SHARES = {"test": 0.2, "val": 0.15}  # of the training surgeries, where a part has to be drawn


class FoldPlacer:
    """Extends `fold` in place. `rotated` has the parts that the split itself gives, if any."""

    def __init__(self, roster: Roster, fold: Placement, rotated: Placement) -> None:
        self._roster = roster
        self._fold = fold
        self._rotated = rotated
        self._usual = roster.given | rotated
        self._drawn_parts = ("val",) if rotated else ("test", "val")

    def extend(self) -> None:
        roster = self._roster
        known = roster.surgeries(self._fold)
        self._follow_sheet()
        # The rotated videos go first, so that the other datasets give way to them.
        self._add(video for video in roster.present if video in self._rotated)
        self._add(video for video in roster.present if video in self._usual)
        new = roster.surgeries(self._fold) - known
        for part in self._drawn_parts:
            self._draw(part, new, top_up=bool(known))
        if not self._in_part("val", roster.present):  # the one move that is ever made unasked
            self._draw("val", known, top_up=False)

    def _follow_sheet(self) -> None:
        """Take away the places that an edit of the sheet's `split` column has overruled."""
        roster = self._roster
        edited = [video for video in roster.former_parts if self._is_overruled(video)]
        overruled = roster.surgeries(edited)
        for part in self._drawn_parts:
            supplied = roster.tasks({video for video in edited if self._usual[video] == part})
            if supplied:
                for surgery, videos in self._stand_ins(part).items():
                    from_sheet = all(roster.videos[video].dataset == OWN for video in videos)
                    if from_sheet and roster.tasks(videos) <= supplied:
                        overruled.add(surgery)
        for video in list(self._fold):
            if roster.surgery[video] in overruled and video not in self._rotated:
                del self._fold[video]

    def _is_overruled(self, video: str) -> bool:
        if video in self._rotated:
            return False
        if self._roster.former_parts[video]:
            return True
        # An earlier run does not say what the sheet held, but a draw only moves towards the test.
        usual = self._usual[video]
        return PARTS.index(self._fold.get(video, usual)) < PARTS.index(usual)

    def _add(self, videos: Iterable[str]) -> None:
        """New videos take their usual part, or join their surgery where it stands in."""
        roster, fold = self._roster, self._fold
        tested = roster.surgeries(self._in_part("test", fold))
        seen = roster.surgeries(fold) - tested
        drawn = {roster.surgery[video]: fold[video] for video in fold if self._is_moved(video)}
        for video in videos:
            if video in fold:
                continue
            surgery, part = roster.surgery[video], self._usual[video]
            if part != "test":
                part = drawn.get(surgery, part)
            other_side = seen if part == "test" else tested
            # Without rotation, a leak is the sheet's fault, and the guard refuses it.
            if not self._rotated or surgery not in other_side:
                fold[video] = part

    def _draw(self, part: str, candidates: Collection[str], *, top_up: bool) -> None:
        """Give `part` to each task that lacks it. With `top_up`, stand-ins grow to their share."""
        roster, fold = self._roster, self._fold
        for videos in roster.by_task.values():
            held_out = self._in_part(part, videos)
            only_stand_ins = all(map(self._is_moved, held_out))
            if held_out and not (top_up and only_stand_ins):
                continue
            standing_in = roster.surgeries(held_out)
            training = roster.surgeries(self._in_part("train", videos))
            pool = training | standing_in
            if part == "test":  # it is drawn first, so its share is of validation's stand-ins too
                pool |= roster.surgeries(filter(self._is_moved, videos))
            wanted = max(1, round(SHARES[part] * len(pool)))
            count = min(wanted - len(standing_in), len(training) - 1)
            order = sorted(training.intersection(candidates), key=roster.rank.__getitem__)
            drawn = set(order[: max(0, count)])
            for video in fold:
                if roster.surgery[video] in drawn and fold[video] != "test":
                    fold[video] = part

    def notices(self, path: Path) -> dict[str, list[str]]:
        """Where the fold departs from the published split or the sheet: items, by heading."""
        roster = self._roster
        left_out = [video for video in roster.present if video not in self._fold]
        notices = {}
        if self._rotated:
            dropped = [video for video in left_out if video in self._usual]
            notices["dropped, as the same surgery is on the other side"] = dropped
        else:
            notices["Left out, as the paper's split has no place for them"] = left_out
        notices |= self._moved_videos(path)
        if not self._empty_parts():
            for part in ("train",) if self._rotated else ("train", "test"):
                notices[f"No {PART_WORDS[part]} video has labels for"] = [
                    task
                    for task, videos in roster.by_task.items()
                    if not self._in_part(part, videos)
                ]
        return {heading: items for heading, items in notices.items() if items}

    def fault(self) -> str | None:
        """Why nothing can be trained on the fold."""
        if not (empty := self._empty_parts()):
            return None
        need = "three surgeries, two of them on the training side; add more."
        if len(set(self._roster.people.values())) > 1:
            need = (
                "three people, two of them on the training side. Add more, or use --split video "
                "(it says nothing about new people)."
            )
        return f"No video is left for the {' or '.join(empty)} part. A study needs at least {need}"

    def _empty_parts(self) -> list[str]:
        present = self._roster.present
        return [PART_WORDS[part] for part in PARTS if not self._in_part(part, present)]

    def _moved_videos(self, path: Path) -> dict[str, list[str]]:
        """The videos that are not in their usual part, by the reason."""
        roster = self._roster
        unexplained = {video for video in roster.present if self._is_moved(video)}
        has_people = len(set(roster.people.values())) > 1
        stand_ins = "all the videos of some people" if has_people else "whole training surgeries"
        reasons = {}
        for part in self._drawn_parts:
            for task, videos in roster.by_task.items():
                held_out = self._in_part(part, videos)
                if all(map(self._is_moved, held_out)):
                    surgeries = roster.surgeries(held_out)
                    moved = {video for video in unexplained if roster.surgery[video] in surgeries}
                    unexplained -= moved
                    lack = f"'{task}' has no {PART_WORDS[part]} part"
                    reasons[f"{lack}, so {stand_ins} serve as one"] = sorted(moved)
        kept = f"Kept, until you delete {path}, in another part than their usual one"
        return reasons | {kept: sorted(unexplained)}

    def _stand_ins(self, part: str) -> dict[str, set[str]]:
        """The videos that were drawn for `part`, by surgery."""
        stand_ins = defaultdict(set)
        for video in filter(self._is_moved, self._in_part(part, self._roster.present)):
            stand_ins[self._roster.surgery[video]].add(video)
        return stand_ins

    def _in_part(self, part: str, videos: Iterable[str]) -> list[str]:
        return [video for video in videos if self._fold.get(video) == part]

    def _is_moved(self, video: str) -> bool:
        return video in self._fold and self._fold[video] != self._usual.get(video)
