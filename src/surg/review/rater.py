"""Who is at the page, and which scores they may be shown."""

from dataclasses import dataclass, replace
from functools import cached_property

from surg.classlist.records import Attempt, ClassList, Trainee
from surg.review.desk import Desk
from surg.review.entries import Row
from surg.review.opened import Opened, code_of
from surg.study.people import rater_key


@dataclass(frozen=True)
class Rater:
    desk: Desk
    opened: Opened
    name: str
    hides_names: bool

    @cached_property
    def entered(self) -> dict[str, Row]:
        return self.desk.entries.read(self.opened).by(self.name)

    @cached_property
    def rated(self) -> set[str]:
        """Here or in the sheet."""
        ratings, key = self.opened.ratings, rater_key(self.name)
        rows = (*ratings.rows, *ratings.unfinished_rows)
        return {row.video for row in rows if rater_key(row.rater or "") == key} | set(self.entered)

    @cached_property
    def seen(self) -> set[str]:
        return self.desk.entries.seen_by(self.name)

    def must_not_see(self, attempt: Attempt) -> bool:
        has_verdict = attempt.source is not None or bool(attempt.comments)
        return has_verdict and attempt.video not in self.rated and attempt.video not in self.seen

    def title_of(self, video: str) -> str:
        """A file's name often holds the trainee's."""
        return f"Video {code_of(video)[:6].upper()}" if self.hides_names else video

    def in_order(self) -> list[str]:
        """All videos: those worth rating next, then the unrated ones, then the rest."""
        last, ratings = self.desk.last_class, self.opened.ratings
        listed = [entry.attempt.video for entry in last.class_list.to_rate] if last else []
        settled = ratings.targets.keys() | ratings.unfinished
        # By name, a trainee's attempts would follow each other.
        videos = sorted(self.opened.videos, key=code_of) if self.hides_names else self.opened.videos
        ordered = dict.fromkeys([*listed, *sorted(videos, key=settled.__contains__)])
        return [video for video in ordered if video in self.opened.videos]

    def to_rate(self, after: str | None = None) -> list[str]:
        """Those that they have not rated. Any that they passed over come last."""
        videos = self.in_order()
        if after:
            place = videos.index(after)
            videos = videos[place + 1 :] + videos[:place]
        return [video for video in videos if video not in self.rated]

    def view_of(self, class_list: ClassList) -> ClassList:
        """Without the scores of the attempts that they have yet to rate."""

        def blinded(attempt: Attempt) -> Attempt:
            return Attempt(
                attempt.video, attempt.trainee, attempt.number, attempt.date, attempt.source
            )

        def shown(trainee: Trainee) -> Trainee:
            if not any(map(self.must_not_see, trainee.attempts)):
                return trainee
            attempts = [blinded(one) if self.must_not_see(one) else one for one in trainee.attempts]
            return Trainee(trainee.name, attempts, replace(trainee.standing, reason="", to_rate=()))

        return replace(class_list, trainees=list(map(shown, class_list.trainees)))
