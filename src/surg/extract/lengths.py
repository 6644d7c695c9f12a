"""How long the labelled video files are, by their headers."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from surg.errors import SurgError, raise_errors
from surg.extract.decode import probe
from surg.study.model import Study
from surg.study.workflow.extents import Length, doubts
from surg.video import WHOLE, Video


def video_lengths(study: Study, videos: Iterable[str]) -> dict[str, Length]:
    """Of those that are files on disk and can be read. A trim does not shorten them."""
    assert study.labels
    lengths = {}
    for name in videos:
        video = study.views[WHOLE].get(name)
        if not video or video.fps:
            continue
        video = replace(video, trim=None)
        with suppress(SurgError, OSError):  # whoever decodes it says what is wrong
            header = probe(video)
            length = Length(header.frames / header.fps, header.frames)
            if not header.frames or study.labels.extents[name].overshoot(name, length):
                frames = max(header.frames, probe(video, count=True).frames, 1)  # headers can err
                length = Length(frames / header.fps, frames)
            lengths[name] = length
    return lengths


def require_clear_times(study: Study) -> None:
    """Before frames are chosen by the labels: stop if their times may have been misread."""
    if study.labels:
        extents = study.labels.extents
        unclear = [video for video, extent in extents.items() if extent.other_reading]
        raise_errors(doubts(extents, video_lengths(study, unclear)))


def frames_of(video: Video) -> tuple[range, float]:
    """The numbers that a whole file or folder spans, whatever its trim, and how many a second."""
    if video.fps and video.numbers:
        return range(video.numbers[0], video.numbers[-1] + 1), video.fps
    whole = replace(video, numbers=None, rate=None, trim=None, ends_before=None)
    header = probe(whole)
    return range(header.frames or probe(whole, count=True).frames), header.fps
