"""What a workflow split knows of its videos, both today's and those that have left the study."""

from collections.abc import Iterable, Mapping
from typing import Literal

from surg.files import digest
from surg.study.model import SKILL_TASK, Study
from surg.study.splits.saved import DrawSettings, SavedSplit, SavedVideo
from surg.study.workflow.reading import OWN
from surg.study.workflow.surgeries import merge_surgeries


class LabelledVideo(SavedVideo):
    surgery: str  # empty where a video is a surgery of its own
    dataset: str
    part: Literal["train", "val", "test", ""]  # as the sheet or the paper gives it, if at all
    person: str = ""


WorkflowSplit = SavedSplit[DrawSettings, LabelledVideo]


class Roster:
    """Enters today's videos in a split, without placing them, and indexes all that it has.

    The ratings count as one more task.
    """

    def __init__(self, split: WorkflowSplit, study: Study, contents: Mapping[str, str]) -> None:
        labels, rated = study.labels, sorted(study.videos_for("skill"))
        assert labels
        today = list(dict.fromkeys([*labels.videos, *rated]))
        split.follow_renames({video: contents.get(video, "") for video in today})
        before = split.videos
        self.present: dict[str, LabelledVideo] = {}
        for video in today:
            rows = labels.videos.get(video)
            saved_content = before[video].content if video in before else ""
            self.present[video] = LabelledVideo(
                content=contents.get(video, saved_content),
                surgery=rows.surgery if rows and rows.surgery != video else "",
                dataset=rows.dataset if rows else OWN,
                part=study.parts.get(video, (rows.part or "") if rows else "train"),  # type: ignore[arg-type]
                person=study.people.get(video, ""),
            )
        absent = {video: saved for video, saved in before.items() if video not in self.present}
        self.videos = split.videos = self.present | absent
        self.given = {video: saved.part for video, saved in self.videos.items() if saved.part}
        # What the `split` cell said, where it has changed; "" if that is not known.
        self.former_parts = {
            video: before[video].part
            for video, now in self.present.items()
            if now.dataset == OWN and video in before and before[video].part != now.part
        }
        self.people = {video: saved.person for video, saved in self.videos.items() if saved.person}
        self.surgery = merge_surgeries(
            {video: saved.surgery or video for video, saved in self.videos.items()},
            {video: saved.content for video, saved in self.videos.items()},
            self.people,
        )
        # Surgeries are drawn in this order, which is the same on every machine.
        self.rank = {name: digest([split.settings.seed, name]) for name in self.surgery.values()}
        self.by_task = {
            task.name: [v for v, rows in labels.videos.items() if rows.observed[:, column].any()]
            for column, task in enumerate(labels.tasks)
        }
        if rated:
            self.by_task[SKILL_TASK] = rated

    def surgeries(self, videos: Iterable[str]) -> set[str]:
        return {self.surgery[video] for video in videos}

    def tasks(self, videos: set[str]) -> set[str]:
        return {task for task, labelled in self.by_task.items() if not videos.isdisjoint(labelled)}
