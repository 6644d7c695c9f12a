"""`surg keyframes`: what CA-Frame picks from one video."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surg.device import resolve_device
from surg.errors import Problem, Result, SurgError, raise_errors
from surg.extract.decode import probe
from surg.extract.dropouts import dropout_notice
from surg.extract.sampling import Sampled, sample_video
from surg.extract.scan import choose_scan, load_scanner
from surg.progress import progress
from surg.study import open_study
from surg.study.parts import PartFinder
from surg.study.settings import Settings, load_settings
from surg.study.videos import find_files
from surg.text import clean_name
from surg.video import CLIP_FRAMES, WHOLE, Decoding, Video


@dataclass(frozen=True)
class Keyframes(Result):
    video: Video
    sampled: Sampled
    sheet: Path | None
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        scan, chosen = self.sampled.scan, self.sampled.frames["ca"]
        assert scan
        return {
            "frames": self.sampled.count,
            "pool": scan.index[scan.key_rows].tolist(),
            "selected": chosen.index.tolist(),
            "times": chosen.times.tolist(),
            "fallback": scan.fallback,
        }

    def summary(self) -> str:
        facts = self.to_json()
        parts = [
            f"{facts['frames']:,} frames",
            f"{self.sampled.duration:.1f} s",
            f"{len(facts['pool']):,} in the pool",
        ]
        if len(self.video.parts) > 1:
            parts.insert(0, f"{len(self.video.parts)} files joined")
        if facts["fallback"]:
            parts.append(f"which is under {CLIP_FRAMES}, so the frames are spaced evenly")
        for name, bounds in {"crop": self.video.crop, "trim": self.video.trim}.items():
            if bounds:
                parts.append(f"{name} {list(bounds)}")
        return f"{clean_name(self.video.path.name)}: {', '.join(parts)}"

    def text(self) -> str:
        chosen = self.sampled.frames["ca"]
        rows = [f"{n:8}{time:10.2f}" for n, time in zip(chosen.index, chosen.times, strict=True)]
        drawn = [f"Contact sheet: {self.sheet}"] if self.sheet else []
        return "\n".join([self.summary(), f"{'frame':>8}{'seconds':>10}", *rows, *drawn])


def keyframes(
    video: str | Path,
    *,
    exact: bool = False,
    sheet: str | Path | None = None,
    device: str = "auto",
    decoder: str | None = None,
    study: str | Path = ".",
) -> Keyframes:
    """Scan a video file or a folder of frames, with any crop and trim that `study` sets for it."""
    root, picture = Path(study).absolute(), Path(sheet) if sheet else None
    settings = load_settings(root)
    footage, problems = _footage(Path(video), root, settings)
    if picture:
        _require_drawable(picture, footage)
    expected = probe(footage).frames  # a bad file is named before any model is loaded
    device = resolve_device(device)
    scanner = load_scanner(exact, choose_scan(device, exact), device)
    with progress("Scanning", expected or None, "frames") as advance:
        sampled = sample_video(
            footage,
            Decoding(decoder or settings.video.decoder),
            scanner=scanner,
            watch=lambda frames: advance(len(frames.index)),
        )
    problems += dropout_notice(footage.id, sampled.dropouts)
    result = Keyframes(footage, sampled, picture, problems)
    if picture:
        from surg.extract.contact_sheet import draw_contact_sheet

        draw_contact_sheet(sampled, result.summary(), picture)
    return result


def _footage(path: Path, root: Path, settings: Settings) -> tuple[Video, list[Problem]]:
    """A study's own video has the parts, crop and trim that the study gives it."""
    own = open_study(root).views[WHOLE]
    finder = PartFinder(own, settings.video.parts)
    parts = finder.parts_with(path)
    for video in own.values():
        if video.path.resolve() == parts[0].resolve():
            return video, []
    video = Video(clean_name(parts[0].stem), parts).at_rate(settings.video.stream_fps)
    if path.is_dir():
        found = find_files(path, settings.model_copy(update={"data": [Path()]}))
        raise_errors(found.problems)
        if [video.path for video in found.videos.values()] != [path]:
            raise SurgError(f"{path} is not a folder of numbered frames. Name one video.")
        [video] = found.videos.values()
    return replace(video, crop=settings.video.crop, trim=settings.video.trim), finder.problems


def _require_drawable(picture: Path, video: Video) -> None:
    if picture.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf", ".svg") or picture.is_dir():
        raise SurgError(f"--sheet {picture}: name a .png, .jpg, .pdf or .svg file to write.")
    if video.fps and picture.resolve().parent == video.path.resolve():
        raise SurgError(f"--sheet {picture} would lie among the frames. Write it elsewhere.")
